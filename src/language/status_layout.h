/* The memory through which kernels report faults and learn that they must stop. Each queue has one
 * status block. This is read both as C and as OpenCL C, and bundles keep kernels that expect it.
 *
 * A kernel that needs the block has hidden parameters after its own:
 *
 *   global offload_status_block *__offload_status, ulong __offload_launch
 *
 * The second is a number other than 0 that tells this launch from others. If the kernel checks its
 * accesses, one `ulong __offload_size` follows for each of its own global, constant and local
 * pointers, in their order. That is the size in bytes of what was passed, and 0 for null.
 *
 * A kernel must end soon once `cancelled` is not 0, or `failed_launch` is its own number. The loops
 * of a graph must end once `cancelled` or `faulted` is not 0. status.cl shows how to report. */
#ifndef OFFLOAD_LANGUAGE_STATUS_LAYOUT_H
#define OFFLOAD_LANGUAGE_STATUS_LAYOUT_H

#define OFFLOAD_STATUS_PARAMETER "__offload_status"
#define OFFLOAD_LAUNCH_PARAMETER "__offload_launch"
#define OFFLOAD_SIZE_PARAMETER "__offload_size"

/* These bits of a launch's number tell its place in a script, or the part of a fused kernel that
 * has faulted. A fused kernel's own number has none of them, so a fault ends none of its loops. */
#define OFFLOAD_PLACE_SHIFT 24
#define OFFLOAD_MAX_PLACES 255

/* Sites from this number on name messages in generated source. */
#define OFFLOAD_FIRST_MESSAGE_SITE 0x80000000UL

typedef struct offload_fault_record {
  unsigned long launch;  /* written last; 0 while there is no fault */
  unsigned long site;    /* an index into the kernel's sites; see checks.h */
  long offset;           /* of the access, in bytes from the start of what it should be in */
  unsigned long size;    /* of that, in bytes */
  unsigned long item[3]; /* the global id */
} offload_fault_record;

/* It is in the device's own memory, so reading it is cheap. */
typedef struct offload_status_block {
  unsigned cancelled;          /* only the host writes this */
  unsigned faulted;            /* the work-item that changes it from 0 writes the record */
  unsigned long failed_launch; /* every work-item that faults stores its launch here */
  /* Unless this is 0, the record goes to this address in the host's memory and not to `record`. */
  unsigned long record_address;
  offload_fault_record record;
} offload_status_block;

#endif
