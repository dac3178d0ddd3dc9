/* What a program shows to the outside: its kernels and its variables. */
#ifndef OFFLOAD_LANGUAGE_INTERFACE_H
#define OFFLOAD_LANGUAGE_INTERFACE_H

#include "base/buffer.h"
#include "base/list.h"
#include "language/checks.h"

/* The most bytes of a kernel's own arguments, and of a block of arguments with hidden ones. */
#define OFFLOAD_MAX_OWN_ARGUMENT_BYTES 8192
#define OFFLOAD_MAX_ARGUMENT_BYTES (2 * OFFLOAD_MAX_OWN_ARGUMENT_BYTES + 32)

enum {
  OFFLOAD_MAX_KERNELS = 16384,
  OFFLOAD_MAX_VARIABLES = 65536,
  OFFLOAD_MAX_PARAMETERS = 1024,   /* apart from hidden ones */
  OFFLOAD_MAX_VALUE_BYTES = 65536, /* of one parameter passed by value */
  OFFLOAD_MAX_VARIABLE_RANK = 8
};

/* In a signature's `uses`, beside the flags for plugins: a built-in whose result on the host
 * depends on how the kernel is vectorised. Those are sub-groups' functions, and the C library's
 * maths. */
enum { OFFLOAD_USES_LANES = 1 << 16 };

/* Likewise, in a variant's signature: a loop that a cancel or the kernel's own fault ends early. */
enum { OFFLOAD_USES_LONG_LOOPS = 1 << 17 };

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

/* A struct past either limit is not described. An array's elements count as one field. */
enum { OFFLOAD_MAX_FIELDS = 8192, OFFLOAD_MAX_FIELD_DEPTH = 32 };

typedef enum offload_field_kind {
  OFFLOAD_SCALAR_FIELD, /* of OFFLOAD_OPAQUE if it is no number, as a pointer is not */
  OFFLOAD_ARRAY_FIELD,  /* or a vector; the next field describes one element */
  OFFLOAD_STRUCT_FIELD, /* its members follow */
  OFFLOAD_UNION_FIELD
} offload_field_kind;

typedef struct offload_field {
  char *name; /* empty for the whole, an element, or an anonymous member */
  offload_field_kind kind;
  offload_type type; /* of every scalar in it, or OFFLOAD_OPAQUE if they differ */
  uint32_t offset;   /* in bytes, from the start of the field that holds it */
  uint32_t size;
  uint32_t count; /* of its elements or members */
  uint32_t span;  /* how far on in the list the first field outside it is */
} offload_field;

/* A struct that a kernel takes by value or through a pointer: a tree, with each field before its
 * parts. It is empty where the fields are not known. */
typedef OFFLOAD_LIST(offload_field) offload_fields;

/* Appends a copy of the field. */
offload_status offload_fields_add(offload_fields *fields, const offload_field *field);

/* Checks that each part lies inside its whole, and the tree in `size` bytes. Sets each `span`,
 * and the `type` of all but scalars. */
bool offload_fields_finish(offload_fields *fields, uint32_t size);
void offload_fields_free(offload_fields *fields);

/* A kernel of the source that cannot run here. `kernel` is the one allocation. */
typedef struct offload_refusal {
  char *kernel;
  const char *reason;
} offload_refusal;

/* Starts zeroed, and owns all that it points to. */
typedef struct offload_interface {
  offload_signature *kernels;
  offload_fields **fields; /* for each kernel, NULL or one for each parameter */
  offload_checks *checks;  /* for each kernel */
  offload_variable *variables;
  uint32_t kernel_count, variable_count;
  OFFLOAD_LIST(offload_refusal) refusals; /* these are not among `kernels` */
} offload_interface;

/* Checks and copies the signature, and sets its offsets and argument_bytes. */
offload_status offload_interface_add_kernel(offload_interface *interface,
                                            const offload_signature *signature);
offload_status offload_interface_add_variable(offload_interface *interface,
                                              const offload_variable *variable);

offload_status offload_interface_refuse(offload_interface *interface, const char *kernel,
                                        const char *reason);
void offload_interface_remove_kernel(offload_interface *interface, uint32_t kernel);

/* The size of the arguments before the hidden ones, for a kernel of an interface. */
static inline uint32_t offload_own_argument_bytes(const offload_signature *kernel) {
  uint32_t own = offload_own_parameter_count(kernel);
  return own < kernel->parameter_count ? kernel->parameters[own].offset : kernel->argument_bytes;
}

/* Appends to a kernel the hidden parameters of status_layout.h that it lacks. Its name and its
 * parameters may move. */
offload_status offload_interface_add_hidden(offload_interface *interface, uint32_t kernel,
                                            bool with_sizes);

/* Checks and copies the fields of a struct that is a kernel's parameter, or its pointee. */
offload_status offload_interface_set_fields(offload_interface *interface, uint32_t kernel,
                                            uint32_t parameter, const offload_fields *fields);

/* The whole struct of a parameter of one of the interface's kernels; NULL if it is not known. */
const offload_field *offload_interface_struct(const offload_interface *interface,
                                              const offload_signature *kernel, uint32_t parameter);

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
/* These add to `interface`, which the caller frees whatever the outcome. The second reads
 * version 1 of the format, which ends before the structs and the checks. */
offload_status offload_interface_read(offload_interface *interface, offload_reader *reader);
offload_status offload_interface_read_version_1(offload_interface *interface,
                                                offload_reader *reader);
void offload_interface_free(offload_interface *interface);

/* The size of one element, 1 for OFFLOAD_OPAQUE. */
uint32_t offload_scalar_size(offload_type type);

/* Sets type, lanes, size and alignment from a name such as "uint" or "float4". */
bool offload_parse_type(const char *name, size_t length, offload_parameter *parameter);

/* OpenCL C's name for a scalar type; "void" for OFFLOAD_OPAQUE. */
const char *offload_scalar_name(offload_type type);

#endif
