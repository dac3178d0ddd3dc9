/* How the core and offload-cc talk.
 *
 * `offload-cc --serve` has a socket as its standard input. Each message there asks for a job, and
 * is one byte with the OFFLOAD_JOB_FILES descriptors. The server sends the job's wait status down
 * the line when the job has ended, and kills the job if the other end of the line closes first.
 *
 * Under --reply a job writes to its standard output the version and a status as 32-bit integers.
 * A message follows a failure. Success is followed by an interface, the image as a block, a 32-bit
 * flag that the image has every kernel, and as a block the saved program that variants are made
 * from. Diagnostics go to standard error. */
#ifndef OFFLOAD_LANGUAGE_PROTOCOL_H
#define OFFLOAD_LANGUAGE_PROTOCOL_H

enum {
  OFFLOAD_REPLY_VERSION = 0x43430004,
  OFFLOAD_MAX_SOURCE_BYTES = 16 << 20, /* with its headers */
  OFFLOAD_MAX_PROGRAM_BYTES = 256 << 20,
  OFFLOAD_COMPILER_STACK_BYTES = 8 << 20,
  OFFLOAD_EXIT_PAST_LIMIT = 3 /* the last line of the log then names the limit */
};

enum {
  OFFLOAD_JOB_INPUT,
  OFFLOAD_JOB_OUTPUT,
  OFFLOAD_JOB_LOG,
  /* The working folder, the environment and the arguments. A count precedes each list. */
  OFFLOAD_JOB_REQUEST,
  OFFLOAD_JOB_LINE, /* a socket */
  OFFLOAD_JOB_FILES
};

/* The keys of variants. The first checks no access, and the last checks all. The second leaves out
 * those that the kernel's summary describes, so it suits a launch for which they were proved. Where
 * the summary describes them all, that is the same code as the first. */
#define OFFLOAD_PLAIN_VARIANT "plain"
#define OFFLOAD_PROVED_VARIANT "proved"
#define OFFLOAD_CHECKED_VARIANT "checked"
/* The input is a fusion, whose parts each have one of those keys; see fusion.h. */
#define OFFLOAD_FUSED_VARIANT "fused"

/* This may follow a key, with a number for each sampler and each image's shape among the kernel's
 * parameters. They are in hexadecimal after spaces, and fix the samplers and the images' formats.
 */
#define OFFLOAD_FORMATS_MARK '@'

/* The addresses of the variables that all of a program's variants share. */
#define OFFLOAD_ADDRESSES_VARIABLE "__offload_addresses"

#endif
