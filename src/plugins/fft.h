/* The routine "fft": discrete Fourier transforms, with no scaling. The range is not used.
 *
 * Both arrays are contiguous, point to two lanes even where their elements are real, and do not
 * overlap. Each has the shape { outer, lengths[0], lengths[1], lengths[2], inner }, and is
 * transformed along the middle three. Beside a real array, the complex one has only lengths[2] / 2
 * + 1 elements on that axis. No size is zero, lengths[2] is at least 2, and outer or inner is 1. */
#ifndef OFFLOAD_PLUGINS_FFT_H
#define OFFLOAD_PLUGINS_FFT_H

#include "plugins/library.h"

enum {
  OFFLOAD_FFT_FORWARD,
  OFFLOAD_FFT_INVERSE,
  OFFLOAD_FFT_FROM_REAL,
  /* Along one axis. The input is half of an exactly Hermitian whole, and may be destroyed. */
  OFFLOAD_FFT_TO_REAL
};

typedef struct offload_fft_problem {
  int64_t kind, outer, lengths[3], inner;
} offload_fft_problem;

/* The kernel's parameters, in order. */
typedef struct offload_fft {
  void *out, *in;
  offload_fft_problem problem;
} offload_fft;

#endif
