/* Shared memory in which processes post the records of one event. */
#ifndef OFFLOAD_HOST_BOARD_H
#define OFFLOAD_HOST_BOARD_H

#include "plugins/host/queue.h"

typedef struct offload_host_board offload_host_board;

offload_status offload_host_create_board(offload_host_board **board);
/* The descriptor stays the caller's. */
offload_status offload_host_open_board(int descriptor, offload_host_board **board);
/* Takes NULL. Pending entries keep the board alive. */
void offload_host_release_board(offload_host_board *board);
int offload_host_board_descriptor(const offload_host_board *board);

/* Posts record `count` once the queue gets this far. */
offload_status offload_host_post(offload_host_queue *queue, offload_host_board *board,
                                 uint64_t count);

/* Both fail if the process that owes the record ends first. */
offload_status offload_host_follow_board(offload_host_queue *queue, offload_host_board *board,
                                         uint64_t count);
offload_status offload_host_await_board(offload_host_board *board, uint64_t count,
                                        uint64_t nanoseconds, bool *done);

#endif
