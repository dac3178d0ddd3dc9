/* Timing and printing for the plain C baselines, in the form that report.lua reads. */
#ifndef OFFLOAD_BENCH_BASELINE_H
#define OFFLOAD_BENCH_BASELINE_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BASELINE_ROUNDS = 9 };

static inline double baseline_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static inline int baseline_order(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

/* Median seconds of `work`, which must wait for the device, after one call to warm up. */
static inline double baseline_time(void (*work)(void *), void *context) {
  double samples[BASELINE_ROUNDS];
  work(context);
  for (int round = 0; round < BASELINE_ROUNDS; round++) {
    double start = baseline_clock();
    work(context);
    samples[round] = baseline_clock() - start;
  }
  qsort(samples, BASELINE_ROUNDS, sizeof samples[0], baseline_order);
  return samples[BASELINE_ROUNDS / 2];
}

static inline void baseline_print(const char *name, double figure) {
  printf("%s %.9g\n", name, figure);
  fflush(stdout);
}

#endif
