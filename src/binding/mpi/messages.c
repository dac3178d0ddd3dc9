#include "binding/mpi/messages.h"

#include <inttypes.h>
#include <math.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

/* MPI counts in ints, so larger things go in pieces of this many. */
enum { PIECE = 1 << 30 };

const char *const offload_mpi_type_names[] = {"i8",   "u8",  "i16",  "u16", "i32", "u32",
                                              "i64",  "u64", "f16",  "f32", "f64", "bool",
                                              "void", "c64", "c128", NULL};
static const uint8_t type_sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8, 1, 1, 8, 16};

/* Lua states on several threads take turns. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static struct {
  pid_t process;  /* 0 until joined */
  MPI_Comm ranks; /* a copy of the world, so that the application's messages never mix with ours */
  MPI_Op min, max, narrow_sum;
  offload_mpi_world world;
} job;

static offload_status check(int code, const char *action) {
  if (code == MPI_SUCCESS) return OFFLOAD_OK;
  char reason[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(code, reason, &length);
  return offload_fail(OFFLOAD_FAILED, "MPI cannot %s: %s", action, reason);
}

/* ---- Joining ---- */

/* MPI's own minimum and maximum keep or lose a NaN by its rank. */
#define KEEP_EXTREMES(type, beats)                                                                 \
  for (int i = 0; i < *count; i++) {                                                               \
    type other = ((const type *)in)[i];                                                            \
    if (isnan(other) || other beats((type *)out)[i]) ((type *)out)[i] = other;                     \
  }

// NOLINTNEXTLINE(readability-non-const-parameter)
static void keep_least(void *in, void *out, int *count, MPI_Datatype *type) {
  if (*type == MPI_FLOAT) KEEP_EXTREMES(float, <)
  if (*type == MPI_DOUBLE) KEEP_EXTREMES(double, <)
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static void keep_greatest(void *in, void *out, int *count, MPI_Datatype *type) {
  if (*type == MPI_FLOAT) KEEP_EXTREMES(float, >)
  if (*type == MPI_DOUBLE) KEEP_EXTREMES(double, >)
}

/* Open MPI's vector code saturates sums of 8 and 16 bits, yet wraps the elements left over. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static void add_wrapping(void *in, void *out, int *count, MPI_Datatype *type) {
  int size = *count;
  if (*type == MPI_INT8_T || *type == MPI_UINT8_T)
    for (int i = 0; i < size; i++) ((uint8_t *)out)[i] += ((const uint8_t *)in)[i];
  else
    for (int i = 0; i < size; i++) ((uint16_t *)out)[i] += ((const uint16_t *)in)[i];
}

static bool has_ended(void) {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended;
}

/* Finalizing waits for every rank, so one that fails just leaves, and the launcher ends the job. */
static void finish(int exit_status, void *starter) {
  if (exit_status == 0 && *(const pid_t *)starter == getpid() && !has_ended()) MPI_Finalize();
}

static offload_status start(void) {
  static pid_t starter;
  int running = 0, level = 0;
  MPI_Initialized(&running);
  if (running) return OFFLOAD_OK;
  offload_signals handlers;
  offload_save_signals(&handlers);
  int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
  offload_restore_signals(&handlers, 0);
  OFFLOAD_TRY(check(code, "start"));
  starter = getpid();
  return on_exit(finish, &starter) == 0 ? OFFLOAD_OK : offload_out_of_memory();
}

static offload_status check_usable(void) {
  if (job.process && job.process != getpid())
    return offload_fail(OFFLOAD_INVALID, "MPI does not work in a forked child");
  if (has_ended()) return offload_fail(OFFLOAD_INVALID, "the application has finalized MPI");
  int level = 0, is_main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&is_main);
  if (is_main || level >= MPI_THREAD_SERIALIZED) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "the application started MPI for its main thread only");
}

static offload_status join(void) {
  if (!has_ended()) OFFLOAD_TRY(start());
  OFFLOAD_TRY(check_usable());
  if (job.process) return OFFLOAD_OK;
  OFFLOAD_TRY(check(MPI_Comm_dup(MPI_COMM_WORLD, &job.ranks), "copy the world"));
  MPI_Comm_set_errhandler(job.ranks, MPI_ERRORS_RETURN);
  MPI_Comm_rank(job.ranks, &job.world.rank);
  MPI_Comm_size(job.ranks, &job.world.size);
  MPI_Comm machine = MPI_COMM_NULL;
  OFFLOAD_TRY(check(
      MPI_Comm_split_type(job.ranks, MPI_COMM_TYPE_SHARED, job.world.rank, MPI_INFO_NULL, &machine),
      "find the ranks of this machine"));
  MPI_Comm_rank(machine, &job.world.local_rank);
  MPI_Comm_size(machine, &job.world.local_size);
  MPI_Comm_free(&machine);
  MPI_Op_create(keep_least, true, &job.min);
  MPI_Op_create(keep_greatest, true, &job.max);
  MPI_Op_create(add_wrapping, true, &job.narrow_sum);
  job.process = getpid();
  return OFFLOAD_OK;
}

static offload_status begin_turn(void) {
  pthread_mutex_lock(&turn);
  return check_usable();
}

static offload_status end_turn(offload_status status) {
  pthread_mutex_unlock(&turn);
  return status;
}

offload_status offload_mpi_join(offload_mpi_world *world) {
  pthread_mutex_lock(&turn);
  offload_status status = join();
  *world = job.world;
  return end_turn(status);
}

/* ---- Runs of bytes of any length ---- */

typedef struct byte_run {
  int count;
  MPI_Datatype type;
} byte_run;

static uint64_t size_of(offload_mpi_buffer buffer) {
  return buffer.count * type_sizes[buffer.type];
}

static byte_run make_run(uint64_t size) {
  if (size <= PIECE) return (byte_run){(int)size, MPI_BYTE};
  int counts[] = {(int)(size / PIECE), (int)(size % PIECE)};
  MPI_Aint starts[] = {0, (MPI_Aint)(size - size % PIECE)};
  MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE}, whole = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(PIECE, MPI_BYTE, &parts[0]);
  MPI_Type_create_struct(2, counts, starts, parts, &whole);
  MPI_Type_commit(&whole);
  MPI_Type_free(&parts[0]);
  return (byte_run){1, whole};
}

/* MPI keeps the type for as long as a message needs it. */
static void free_run(byte_run run) {
  if (run.type != MPI_BYTE) MPI_Type_free(&run.type);
}

/* ---- Between two ranks. A message's tag is its element type. ---- */

static offload_status receive(offload_mpi_buffer buffer, int from) {
  MPI_Status arrived;
  MPI_Count size = 0;
  OFFLOAD_TRY(check(MPI_Probe(from, MPI_ANY_TAG, job.ranks, &arrived), "receive"));
  MPI_Get_elements_x(&arrived, MPI_BYTE, &size);
  int type = arrived.MPI_TAG;
  bool suits = type == (int)buffer.type && (uint64_t)size == size_of(buffer);
  void *spare = suits ? NULL : malloc((size_t)size + 1);
  /* With no memory to spare, a receive that truncates drops the message as well. */
  byte_run run = make_run(suits || spare ? (uint64_t)size : 0);
  int code = MPI_Recv(suits ? buffer.bytes : spare, run.count, run.type, from, type, job.ranks,
                      MPI_STATUS_IGNORE);
  free_run(run);
  free(spare);
  if (suits) return check(code, "receive");
  return offload_fail(OFFLOAD_INVALID,
                      "rank %d sent %" PRIu64 " elements of %s, but the array has %" PRIu64
                      " of %s",
                      from, (uint64_t)size / type_sizes[type], offload_mpi_type_names[type],
                      buffer.count, offload_mpi_type_names[buffer.type]);
}

static offload_status send_while_receiving(offload_mpi_buffer sent, int to,
                                           offload_mpi_buffer received, int from) {
  MPI_Request sending = MPI_REQUEST_NULL;
  byte_run run = make_run(size_of(sent));
  int code =
      MPI_Isend(sent.bytes, run.count, run.type, to == OFFLOAD_MPI_NOBODY ? MPI_PROC_NULL : to,
                (int)sent.type, job.ranks, &sending);
  free_run(run);
  offload_status status = check(code, "send");
  if (status == OFFLOAD_OK && from != OFFLOAD_MPI_NOBODY) status = receive(received, from);
  code = MPI_Wait(&sending, MPI_STATUS_IGNORE);
  return status == OFFLOAD_OK ? check(code, "send") : status;
}

static bool overlap(offload_mpi_buffer a, offload_mpi_buffer b) {
  uintptr_t first = (uintptr_t)a.bytes, second = (uintptr_t)b.bytes;
  return first < second + size_of(b) && second < first + size_of(a);
}

offload_status offload_mpi_exchange(offload_mpi_buffer sent, int to, offload_mpi_buffer received,
                                    int from) {
  void *copy = NULL;
  if (sent.count && overlap(sent, received)) {
    copy = malloc(size_of(sent));
    if (!copy) return offload_out_of_memory();
    sent.bytes = memcpy(copy, sent.bytes, size_of(sent));
  }
  offload_status status = begin_turn();
  if (status == OFFLOAD_OK) status = send_while_receiving(sent, to, received, from);
  free(copy);
  return end_turn(status);
}

/* ---- Among all ranks ---- */

enum { BARRIER, BROADCAST, ALL_REDUCE };

/* MPI would answer a disagreement with a hang or with damaged data. */
static offload_status agree(int call, int detail, offload_mpi_buffer buffer) {
  static const char *const subjects[] = {"which collective call to make",
                                         "the root or the operation", "the array's type",
                                         "the array's size"};
  enum { SUBJECTS = OFFLOAD_LENGTH(subjects) };
  int64_t terms[2][SUBJECTS] = {{call, detail, buffer.type, (int64_t)buffer.count}};
  for (int i = 0; i < SUBJECTS; i++) terms[1][i] = -terms[0][i];
  OFFLOAD_TRY(
      check(MPI_Allreduce(MPI_IN_PLACE, terms, 2 * SUBJECTS, MPI_INT64_T, MPI_MAX, job.ranks),
            "reach the other ranks"));
  for (int i = 0; i < SUBJECTS; i++)
    if (terms[0][i] != -terms[1][i])
      return offload_fail(OFFLOAD_INVALID, "the ranks disagree on %s", subjects[i]);
  return OFFLOAD_OK;
}

offload_status offload_mpi_barrier(void) {
  offload_status status = begin_turn();
  return end_turn(status == OFFLOAD_OK ? agree(BARRIER, 0, (offload_mpi_buffer){0}) : status);
}

static offload_status broadcast(offload_mpi_buffer buffer, int root) {
  OFFLOAD_TRY(agree(BROADCAST, root, buffer));
  byte_run run = make_run(size_of(buffer));
  int code = MPI_Bcast(buffer.bytes, run.count, run.type, root, job.ranks);
  free_run(run);
  return check(code, "broadcast");
}

offload_status offload_mpi_broadcast(offload_mpi_buffer buffer, int root) {
  offload_status status = begin_turn();
  return end_turn(status == OFFLOAD_OK ? broadcast(buffer, root) : status);
}

static offload_status all_reduce(offload_mpi_buffer buffer, offload_mpi_operation operation) {
  OFFLOAD_TRY(agree(ALL_REDUCE, (int)operation, buffer));
  bool orders = operation == OFFLOAD_MPI_MIN || operation == OFFLOAD_MPI_MAX;
  if (buffer.type == OFFLOAD_F16)
    return offload_fail(OFFLOAD_UNSUPPORTED, "MPI cannot reduce f16; use astype 'f32'");
  if (buffer.type == OFFLOAD_BOOL && !orders)
    return offload_fail(OFFLOAD_INVALID, "a bool array reduces by 'min' (all) or 'max' (any)");
  if (buffer.type >= OFFLOAD_C64 && orders)
    return offload_fail(OFFLOAD_INVALID, "complex numbers have no order; reduce their abs");
  bool real = buffer.type == OFFLOAD_F32 || buffer.type == OFFLOAD_F64;
  MPI_Op operations[] = {type_sizes[buffer.type] <= 2 ? job.narrow_sum : MPI_SUM, MPI_PROD,
                         real ? job.min : MPI_MIN, real ? job.max : MPI_MAX};
  MPI_Datatype types[] = {MPI_INT8_T,        MPI_UINT8_T,         MPI_INT16_T,         MPI_UINT16_T,
                          MPI_INT32_T,       MPI_UINT32_T,        MPI_INT64_T,         MPI_UINT64_T,
                          MPI_DATATYPE_NULL, MPI_FLOAT,           MPI_DOUBLE,          MPI_UINT8_T,
                          MPI_DATATYPE_NULL, MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX};
  for (uint64_t done = 0; done < buffer.count; done += PIECE) {
    int count = buffer.count - done < PIECE ? (int)(buffer.count - done) : PIECE;
    OFFLOAD_TRY(
        check(MPI_Allreduce(MPI_IN_PLACE, (char *)buffer.bytes + done * type_sizes[buffer.type],
                            count, types[buffer.type], operations[operation], job.ranks),
              "reduce"));
  }
  return OFFLOAD_OK;
}

offload_status offload_mpi_all_reduce(offload_mpi_buffer buffer, offload_mpi_operation operation) {
  offload_status status = begin_turn();
  return end_turn(status == OFFLOAD_OK ? all_reduce(buffer, operation) : status);
}
