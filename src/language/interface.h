/* What a program shows to the outside: its kernels and its variables. */
#ifndef OFFLOAD_LANGUAGE_INTERFACE_H
#define OFFLOAD_LANGUAGE_INTERFACE_H

#include "base/buffer.h"

/* No signature's block of arguments is larger. */
#define OFFLOAD_MAX_ARGUMENT_BYTES 8192

enum {
  OFFLOAD_MAX_KERNELS = 16384,
  OFFLOAD_MAX_VARIABLES = 65536,
  OFFLOAD_MAX_PARAMETERS = 1024,
  OFFLOAD_MAX_VALUE_BYTES = 65536, /* of one parameter passed by value */
  OFFLOAD_MAX_VARIABLE_RANK = 8
};

/* A program-scope variable. A vector's lanes are the last dimension (4 for 3 lanes),
 * a struct is bytes, and a scalar has shape {1}. */
typedef struct offload_variable {
  const char *name;
  offload_type type;
  bool constant;
  uint32_t rank;
  uint64_t shape[OFFLOAD_MAX_VARIABLE_RANK];
  uint64_t size;
} offload_variable;

/* Code built for unified shared memory may have a u64 variable named by this and another
 * variable's name. While it is not 0, kernels use that address for the other variable. */
#define OFFLOAD_POINTER_PREFIX "__offload_at_"

/* Starts zeroed, and owns all that it points to. */
typedef struct offload_interface {
  offload_signature *kernels;
  offload_variable *variables;
  uint32_t kernel_count, variable_count;
} offload_interface;

/* Checks and copies the signature, and sets its offsets and argument_bytes. */
offload_status offload_interface_add_kernel(offload_interface *interface,
                                            const offload_signature *signature);
offload_status offload_interface_add_variable(offload_interface *interface,
                                              const offload_variable *variable);

/* Makes a variable of OFFLOAD_OPAQUE its `size` bytes, and gives a scalar its shape. */
void offload_finish_variable(offload_variable *variable);

/* Adds all of another interface. */
offload_status offload_interface_copy(offload_interface *interface, const offload_interface *from);

/* NULL when there is none. */
const offload_signature *offload_interface_kernel(const offload_interface *interface,
                                                  const char *name);
const offload_variable *offload_interface_variable(const offload_interface *interface,
                                                   const char *name);

void offload_interface_write(const offload_interface *interface, offload_buffer *buffer);
/* Adds to `interface`, which the caller frees whatever the outcome. */
offload_status offload_interface_read(offload_interface *interface, offload_reader *reader);
void offload_interface_free(offload_interface *interface);

/* The size of one element, 1 for OFFLOAD_OPAQUE. */
uint32_t offload_scalar_size(offload_type type);

/* Sets type, lanes, size and alignment from a name such as "uint" or "float4". */
bool offload_parse_type(const char *name, size_t length, offload_parameter *parameter);

/* OpenCL C's name for a scalar type; "void" for OFFLOAD_OPAQUE. */
const char *offload_scalar_name(offload_type type);

#endif
