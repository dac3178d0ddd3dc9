/* The application's own host memory: wrapping, revoking, and DLPack by its real header. */
#include <dlpack/dlpack.h>
#include <pthread.h>

#include "check.h"

static void count_release(void *context) { ++*(int *)context; }

static void push_wrapped(lua_State *L, const offload_view *view, int *releases) {
  SUCCEEDS(offload_push_device(L, "host"));
  SUCCEEDS(offload_push_wrapped(L, -1, view, count_release, releases));
  lua_pushvalue(L, -1);
  lua_setglobal(L, "a");
}

static void wraps_and_revokes(void) {
  int numbers[6] = {0, 1, 2, 3, 4, 5}, releases = 0;
  offload_view view = {OFFLOAD_I32, 2, {2, 3}, .address = numbers};
  lua_State *L = open_state();
  push_wrapped(L, &view, &releases);
  run(L, "host, dev = dev, a.device\n" BUILD_ADD "row = a[2]\n"
         "graph = dev:graph(function() add(3, row, 10) end)\n"
         "graph:run()");
  SUCCEEDS(offload_wait_for_array(L, -1, OFFLOAD_READ_WRITE));
  CHECK(numbers[2] == 2 && numbers[3] == 13);
  numbers[0] = 7;
  run(L, "assert(a[1][1] == 7); graph:run()");
  SUCCEEDS(offload_revoke(L, -1));
  CHECK(releases == 1 && numbers[5] == 25);
  run(L, "raises('revoked', row.totable, row); raises('revoked', add, 3, row, 1)\n"
         "raises('revoked', row.fill, row, 1); raises('revoked', graph.run, graph)\n"
         "raises('revoked', row.to, row, host); raises('revoked', host.map, host, row, 'to')\n"
         "return dev:zeros(1)");
  FAILS(offload_revoke(L, -1), "not wrapped");
  lua_close(L);
  CHECK(releases == 1 && numbers[5] == 25);
}

static void releases_when_unused(void) {
  float numbers[6] = {0, 1, 2, 3, 4, 5};
  int releases = 0;
  lua_State *L = open_state();
  push_wrapped(L, &(offload_view){OFFLOAD_F32, 1, {3}, {2}, .address = numbers + 1}, &releases);
  run(L, "assert(table.concat(a:totable(), ' ') == '1.0 3.0 5.0')\n"
         "last = a:slice(3, 3); a:close(); last.device:sync()");
  CHECK(releases == 0);
  run(L, "local host = last.device; last:close(); host:sync()");
  CHECK(releases == 1);
  push_wrapped(L, &(offload_view){OFFLOAD_F32, .rank = 1}, &releases);
  FAILS(offload_push_wrapped(L, -2, &(offload_view){OFFLOAD_F32, 1, {1}, .address = NULL},
                             count_release, &releases),
        "neither an address");
  FAILS(offload_push_wrapped(L, -2, &(offload_view){OFFLOAD_F32, 1, {-1}, .address = numbers},
                             count_release, &releases),
        "negative");
  FAILS(offload_push_wrapped(L, -2,
                             &(offload_view){OFFLOAD_F32, 1, {1}, .address = (char *)numbers + 1},
                             count_release, &releases),
        "misaligned");
  lua_close(L);
  CHECK(releases == 2);
}

static void *delete_tensor(void *argument) {
  DLManagedTensor *tensor = argument;
  tensor->deleter(tensor);
  return NULL;
}

static void lends_beyond_the_state(void) {
  lua_State *L = open_state();
  run(L, "return offload.device 'host':arange(6, 'i16'):reshape { 2, 3 }:transpose()[2]");
  DLManagedTensor *tensor;
  SUCCEEDS(offload_to_dlpack(L, -1, &tensor));
  offload_view view;
  SUCCEEDS(offload_get_view(L, -1, &view));
  const DLTensor *t = &tensor->dl_tensor;
  CHECK(t->device.device_type == kDLCPU && t->ndim == 1 && t->shape[0] == 2 && t->strides[0] == 3);
  CHECK(t->dtype.code == kDLInt && t->dtype.bits == 16 && t->dtype.lanes == 1 &&
        t->data == view.host);
  lua_close(L);
  const int16_t *data = t->data;
  CHECK(data[0] == 1 && data[3] == 4);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, delete_tensor, tensor) == 0);
  pthread_join(thread, NULL);
}

static void count_deletion(DLManagedTensor *tensor) { count_release(tensor->manager_ctx); }

static void passes_complex_tensors(void) {
  float parts[4] = {1, 2, 3, 4};
  DLManagedTensor tensor = {
      {parts, {kDLCPU, 0}, 1, {kDLComplex, 64, 1}, (int64_t[]){2}, NULL, 0}, NULL, NULL};
  lua_State *L = open_state();
  SUCCEEDS(offload_push_dlpack(L, 0, &tensor));
  struct DLManagedTensorVersioned *versioned;
  SUCCEEDS(offload_to_dlpack_versioned(L, -1, &versioned));
  SUCCEEDS(offload_push_dlpack_versioned(L, 0, versioned));
  lua_setglobal(L, "z");
  run(L, "assert(z.dtype == 'c64' and #z == 2 and z[2][1] == 3 and z[2][2] == 4)");
  lua_close(L);
}

static void keeps_a_read_only_copy(void) {
  lua_State *L = open_state();
  run(L, "return offload.device('host'):arange(3)[{ { 3, 1, -1 } }]");
  FAILS(offload_get_view(L, -1, &(offload_view){0}), "a negative step gives a copy");
  FAILS(offload_to_dlpack(L, -1, &(DLManagedTensor *){0}), "a negative step gives a copy");
  FAILS(offload_wait_for_array(L, -1, OFFLOAD_WRITE), "a negative step gives a copy");
  SUCCEEDS(offload_wait_for_array(L, -1, OFFLOAD_READ));
  lua_close(L);
}

static void takes_tensors(void) {
  double numbers[3] = {1, 2, 3};
  int deletions = 0;
  DLManagedTensor tensor = {{numbers, {kDLCPU, 0}, 1, {kDLBfloat, 64, 1}, (int64_t[]){2}, NULL, 8},
                            &deletions,
                            count_deletion};
  lua_State *L = open_state(), *other = open_state();
  FAILS(offload_push_dlpack(L, 0, &tensor), "no dtype");
  tensor.dl_tensor.dtype.code = kDLFloat;
  SUCCEEDS(offload_push_dlpack(L, 0, &tensor));
  struct DLManagedTensorVersioned *versioned;
  SUCCEEDS(offload_to_dlpack_versioned(L, -1, &versioned));
  SUCCEEDS(offload_push_dlpack_versioned(other, 0, versioned));
  lua_close(L);
  lua_setglobal(other, "a");
  run(other, "assert(a.dtype == 'f64' and #a == 2 and a[1] == 2); a[2] = 9");
  CHECK(numbers[2] == 9 && deletions == 0);
  lua_close(other);
  CHECK(deletions == 1);
}

static void takes_empty_and_page_locked_tensors(void) {
  float numbers[2] = {1, 2};
  DLManagedTensor empty = {
      .dl_tensor = {
          numbers, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){0, 3}, (int64_t[]){0, 0}, 0}};
  DLManagedTensor locked = {
      .dl_tensor = {numbers, {kDLCUDAHost, 0}, 1, {kDLFloat, 32, 1}, (int64_t[]){2}, NULL, 0}};
  DLManagedTensor managed = locked;
  managed.dl_tensor.device.device_type = kDLCUDAManaged;
  lua_State *L = open_state();
  SUCCEEDS(offload_push_device(L, "host"));
  SUCCEEDS(offload_push_dlpack(L, 1, &empty));
  lua_setglobal(L, "empty");
  SUCCEEDS(offload_push_dlpack(L, 1, &locked));
  lua_setglobal(L, "locked");
  SUCCEEDS(offload_push_dlpack(L, 1, &managed));
  lua_setglobal(L, "managed");
  run(L, "assert(empty.size == 0 and empty.shape[2] == 3); locked[1] = 5; assert(managed[1] == 5)");
  lua_close(L);
}

int main(void) {
  wraps_and_revokes();
  releases_when_unused();
  lends_beyond_the_state();
  keeps_a_read_only_copy();
  takes_tensors();
  passes_complex_tensors();
  takes_empty_and_page_locked_tensors();
  return 0;
}
