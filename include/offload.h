/* offload for applications that embed Lua. docs/embedding.md is the guide.
 *
 * No function here raises a Lua error. One that fails returns its status, leaves the Lua
 * stack as it was, and has the cause in offload_error_message(). Each opens the module in
 * its state if need be. A state may move between threads, but has one at a time. */
#ifndef OFFLOAD_H
#define OFFLOAD_H

#include "offload_plugin.h"
#include "offload_view.h"

#ifdef __cplusplus
extern "C" {
#endif

#define OFFLOAD_VERSION "0.2.0"

typedef struct lua_State lua_State;

/* luaL_requiref(L, "offload", luaopen_offload, 0) */
OFFLOAD_API int luaopen_offload(lua_State *L);

/* ---- Limits and hooks ---- */

/* Caps the bytes in this state's arrays; scripts can lower the cap, but not raise it.
 * UINT64_MAX is no cap. */
OFFLOAD_API offload_status offload_set_memory_limit(lua_State *L, uint64_t bytes);

/* A wait of this state that lasts longer, also in lua_close, cancels the state's work and fails
 * with OFFLOAD_INTERRUPTED. Scripts can shorten the limit, but not lengthen it. 0 is no limit. */
OFFLOAD_API offload_status offload_set_time_limit(lua_State *L, double seconds);

/* Stops the state's running work and drops the launches behind it, with no wait. If there was any,
 * the state's current or next wait or launch fails, once, with OFFLOAD_INTERRUPTED.
 *
 * Any thread may call this, even while the state runs or closes, but no signal handler. `L` is the
 * state's main thread, and offload must be open in it: this function never touches the state. */
OFFLOAD_API offload_status offload_cancel(lua_State *L);

/* Caps the threads that compute for the whole process; 0 is no cap. Call it before the
 * first use of the `host` device, which sizes its pool then. */
OFFLOAD_API void offload_set_thread_limit(uint32_t count);

/* Where offload-cc is; NULL goes back to searching. The path is copied. */
OFFLOAD_API offload_status offload_set_compiler(lua_State *L, const char *path);

/* Called on the state's thread, from inside offload. It must not use the Lua state. */
typedef void offload_write_text(void *context, const char *text, size_t size);

/* Receives the log in whole lines. `topics` is as OFFLOAD_INFO: "1", or a list of
 * "launches", "transfers", "mappings", "compiles" and "fusion". NULL for either turns the log off.
 */
OFFLOAD_API offload_status offload_set_log(lua_State *L, const char *topics,
                                           offload_write_text *write, void *context);

/* Receives what kernels print on `host` and CUDA; NULL goes back to stdout. */
OFFLOAD_API offload_status offload_set_output(lua_State *L, offload_write_text *write,
                                              void *context);

/* Serves programs from a pack, which `offload --pack` writes, so that they need no compiler. A
 * restricted script may build them too. The bytes are copied. */
OFFLOAD_API offload_status offload_register_pack(lua_State *L, const void *bytes, size_t size);

/* ---- Untrusted scripts ---- */

/* Offers OpenCL C or a bundle to scripts, as dev:registered(name). The bytes are copied. */
OFFLOAD_API offload_status offload_register_program(lua_State *L, const char *name,
                                                    const void *bytes, size_t size);

/* For good: scripts get no compiling, no files and no sharing from offload. */
OFFLOAD_API offload_status offload_restrict(lua_State *L);

/* ---- Devices ---- */

/* Adds a back end to the process. The table is copied; its functions must stay loaded. */
OFFLOAD_API offload_status offload_register_plugin(const offload_plugin *plugin);

/* Pushes what offload.device(selector) gives. The selector may be NULL. */
OFFLOAD_API offload_status offload_push_device(lua_State *L, const char *selector);

/* Pushes a new device that works in the application's context, and in its in-order queue
 * unless that is NULL. On CUDA, NULL is the default stream. They must outlive the Lua state. */
OFFLOAD_API offload_status offload_push_adopted_device(lua_State *L, const char *backend,
                                                       const offload_native *native);

/* The driver's objects behind the device or queue at `index`. They stay offload's. */
OFFLOAD_API offload_status offload_get_native(lua_State *L, int index, offload_native *native);

/* ---- Arrays ---- */

/* Pushes an array over the application's memory, on the device at `device`. `release`, which
 * may be NULL, is called once nothing uses the memory: on the state's thread, at the latest
 * in lua_close, and never after a failure here. It must not use the Lua state. */
OFFLOAD_API offload_status offload_push_wrapped(lua_State *L, int device, const offload_view *view,
                                                void (*release)(void *context), void *context);

/* Takes wrapped memory back: waits for its work, and calls `release`. Later use of the array,
 * of its views and of graphs that hold them is an error. It works on an array that a script has
 * closed too, as does offload_wait_for_array. */
OFFLOAD_API offload_status offload_revoke(lua_State *L, int index);

/* Describes the array at `index`, with no wait. The memory lives as long as the array. */
OFFLOAD_API offload_status offload_get_view(lua_State *L, int index, offload_view *view);

/* Waits until the application may read, or write, the array's memory itself. */
OFFLOAD_API offload_status offload_wait_for_array(lua_State *L, int index, offload_access access);

/* The same for at most `seconds`; 0 polls. If the time runs out, `done` is false and the work goes
 * on. */
OFFLOAD_API offload_status offload_wait_for_array_within(lua_State *L, int index,
                                                         offload_access access, double seconds,
                                                         bool *done);

/* ---- DLPack ---- */

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Waits for the array's work, and lends its memory with no copy. The tensor's deleter may be
 * called on any thread, even after lua_close. */
OFFLOAD_API offload_status offload_to_dlpack(lua_State *L, int index,
                                             struct DLManagedTensor **tensor);
OFFLOAD_API offload_status offload_to_dlpack_versioned(lua_State *L, int index,
                                                       struct DLManagedTensorVersioned **tensor);

/* Pushes an array that owns the tensor, whose producer's work must have ended. It is on the
 * device at `device`, or with 0 on the one that the tensor names. After a failure the tensor
 * is still the caller's. */
OFFLOAD_API offload_status offload_push_dlpack(lua_State *L, int device,
                                               struct DLManagedTensor *tensor);
OFFLOAD_API offload_status offload_push_dlpack_versioned(lua_State *L, int device,
                                                         struct DLManagedTensorVersioned *tensor);

#ifdef __cplusplus
}
#endif
#endif
