/* Messages of typed bytes between the ranks of an MPI job. Every call blocks. */
#ifndef OFFLOAD_BINDING_MPI_MESSAGES_H
#define OFFLOAD_BINDING_MPI_MESSAGES_H

#include "base/error.h"

#define OFFLOAD_MPI_NOBODY (-1)

typedef struct offload_mpi_world {
  int rank, size, local_rank, local_size;
} offload_mpi_world;

typedef struct offload_mpi_buffer {
  void *bytes;
  uint64_t count; /* of elements */
  offload_type type;
} offload_mpi_buffer;

typedef enum offload_mpi_operation {
  OFFLOAD_MPI_SUM,
  OFFLOAD_MPI_PRODUCT,
  OFFLOAD_MPI_MIN,
  OFFLOAD_MPI_MAX
} offload_mpi_operation;

/* In the order of offload_type, and ended by NULL. */
extern const char *const offload_mpi_type_names[];

/* Joins the application's MPI, or else starts one. The first call is collective. */
offload_status offload_mpi_join(offload_mpi_world *world);

/* Either rank may be OFFLOAD_MPI_NOBODY. The buffers may overlap. A message that does not
 * suit `received` is dropped, so that its sender goes on, and is a failure. */
offload_status offload_mpi_exchange(offload_mpi_buffer sent, int to, offload_mpi_buffer received,
                                    int from);

/* These fail on every rank unless all make the same call. */
offload_status offload_mpi_broadcast(offload_mpi_buffer buffer, int root);
offload_status offload_mpi_all_reduce(offload_mpi_buffer buffer, offload_mpi_operation operation);
offload_status offload_mpi_barrier(void);

#endif
