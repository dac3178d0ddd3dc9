/* The file descriptor in an IPC handle. On Linux every version of Intel's driver keeps
 * it in the handle's first int, and takes a handle in which the importer has put its
 * own. No call does that for us: zeMemGetIpcHandleFromFileDescriptorExp knows only the
 * descriptors that its own process exported. */
#ifndef OFFLOAD_LEVEL_ZERO_DESCRIPTOR_H
#define OFFLOAD_LEVEL_ZERO_DESCRIPTOR_H

#include "plugins/level_zero/device.h"

/* Fills `handle` from the driver's `bytes`. Those of other vendors go as they are. */
void offload_ze_pack_handle(const offload_ze_device *device,
                            const char bytes[ZE_MAX_IPC_HANDLE_SIZE], offload_ipc_handle *handle);

/* Gives the bytes for this process's driver, and the descriptor in them or -1, which
 * the caller closes after what it has opened with them. */
offload_status offload_ze_unpack_handle(const offload_ipc_handle *handle,
                                        char bytes[ZE_MAX_IPC_HANDLE_SIZE], int *descriptor);

#endif
