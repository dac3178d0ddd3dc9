/* What all the work-items of a group compute together, built on its sub-groups. */

/* Only a kernel may declare local memory, so offload-cc defines this. */
__attribute__((const)) local ulong *__offload_scratch(uint words);

#ifdef CUDA
enum { SCRATCH_WORDS = 2 * MOST_LANES };
#else
enum { SCRATCH_WORDS = 1 };
#endif

#define SLOT(T, index) (*(local T *)(__offload_scratch(SCRATCH_WORDS) + (index)))

#ifdef CUDA
/* A reduction's warps leave their totals in the second half of the scratch, where each then folds
 * them for itself, eight at a time. Its first barrier waits for the last collective's readers.
 *
 * A scan's warps leave theirs in the first half, and the first warp answers in the second. */
#define GROUP_FOLDS(T, suffix, combine, identity, neutral)                                         \
  HELPER T fold_eight##suffix(local T *values) {                                                   \
    T##4 low = ((local T##4 *)values)[0], high = ((local T##4 *)values)[1];                        \
    return combine(combine(combine(low.x, low.y), combine(low.z, low.w)),                          \
                   combine(combine(high.x, high.y), combine(high.z, high.w)));                     \
  }                                                                                                \
  BUILTIN T work_group_reduce##suffix(T x) {                                                       \
    uint warps = get_num_sub_groups(), item = item_index();                                        \
    local T *totals = &SLOT(T, MOST_LANES);                                                        \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (warps == 1) return sub_group_reduce##suffix(x);                                            \
    if (item >= warps && item < MOST_LANES) totals[item] = (T)(neutral);                           \
    x = sub_group_reduce##suffix(x);                                                               \
    if (item % MOST_LANES == 0) totals[item / MOST_LANES] = x;                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (warps > 8 && is_whole()) {                                                                 \
      x = fold_eight##suffix(totals + item % 4 * 8);                                               \
      x = combine(x, swap(x, 1));                                                                  \
      return combine(x, swap(x, 2));                                                               \
    }                                                                                              \
    x = fold_eight##suffix(totals);                                                                \
    if (warps <= 8) return x;                                                                      \
    return combine(combine(x, fold_eight##suffix(totals + 8)),                                     \
                   combine(fold_eight##suffix(totals + 16), fold_eight##suffix(totals + 24)));     \
  }                                                                                                \
  HELPER T scan##suffix(T x, bool exclusive) {                                                     \
    uint warp = get_sub_group_id(), lane = get_sub_group_local_id();                               \
    x = sub_group_scan_inclusive##suffix(x);                                                       \
    T own = exclusive ? earlier(x, 1) : x;                                                         \
    if (lane == get_sub_group_size() - 1) SLOT(T, warp) = x;                                       \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (warp == 0)                                                                                 \
      SLOT(T, MOST_LANES + lane) = sub_group_scan_inclusive##suffix(                               \
          lane < get_num_sub_groups() ? SLOT(T, lane) : (T)(neutral));                             \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    bool has_own = !exclusive || lane;                                                             \
    if (warp == 0) return has_own ? own : (T)(identity);                                           \
    T before = SLOT(T, MOST_LANES - 1 + warp);                                                     \
    return has_own ? combine(before, own) : before;                                                \
  }
#else
/* One thread runs the sub-groups in order, so they keep a running total. The barriers leave the
 * code on either side free to run as vectors or not. */
#define GROUP_FOLDS(T, suffix, combine, identity, neutral)                                         \
  HELPER T join##suffix(T total) {                                                                 \
    T before = sub_group_broadcast(get_sub_group_id() ? SLOT(T, 0) : (T)(neutral), 0);             \
    SLOT(T, 0) = combine(before, total);                                                           \
    return before;                                                                                 \
  }                                                                                                \
  BUILTIN T work_group_reduce##suffix(T x) {                                                       \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    join##suffix(sub_group_reduce##suffix(x));                                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    return SLOT(T, 0);                                                                             \
  }                                                                                                \
  HELPER T scan##suffix(T x, bool exclusive) {                                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    x = sub_group_scan_inclusive##suffix(x);                                                       \
    T own = exclusive ? earlier(x, 1) : x;                                                         \
    T before = join##suffix(sub_group_broadcast(x, get_sub_group_size() - 1));                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (!exclusive || get_sub_group_local_id()) return combine(before, own);                       \
    return get_sub_group_id() ? before : (T)(identity);                                            \
  }
#endif

/* An exclusive scan starts with `identity`. `neutral` changes nothing, not even a NaN or a -0. */
#define FOLDS(T, suffix, combine, identity, neutral)                                               \
  GROUP_FOLDS(T, suffix, combine, identity, neutral)                                               \
  BUILTIN T work_group_scan_inclusive##suffix(T x) { return scan##suffix(x, false); }              \
  BUILTIN T work_group_scan_exclusive##suffix(T x) { return scan##suffix(x, true); }

/* The first barrier waits for those who are still reading the last collective's answer. */
#define BROADCASTS(T)                                                                              \
  BUILTIN T work_group_broadcast(T value, size_t x, size_t y, size_t z) {                          \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (item_index() == item_index(x, y, z)) SLOT(T, SCRATCH_WORDS - 1) = value;                   \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    return SLOT(T, SCRATCH_WORDS - 1);                                                             \
  }                                                                                                \
  BUILTIN T work_group_broadcast(T value, size_t x, size_t y) {                                    \
    return work_group_broadcast(value, x, y, 0);                                                   \
  }                                                                                                \
  BUILTIN T work_group_broadcast(T value, size_t x) { return work_group_broadcast(value, x, 0, 0); }

#define INTEGER_COLLECTIVES(T, lowest, highest)                                                    \
  FOLDS(T, _add, ADD, 0, 0)                                                                        \
  FOLDS(T, _min, min, highest, highest)                                                            \
  FOLDS(T, _max, max, lowest, lowest)                                                              \
  BROADCASTS(T)

#define REAL_COLLECTIVES(T)                                                                        \
  FOLDS(T, _add, ADD, 0, -0.0f)                                                                    \
  FOLDS(T, _min, fmin, INFINITY, NAN)                                                              \
  FOLDS(T, _max, fmax, -INFINITY, NAN)                                                             \
  BROADCASTS(T)

INTEGER_COLLECTIVES(int, INT_MIN, INT_MAX)
INTEGER_COLLECTIVES(uint, 0, UINT_MAX)
INTEGER_COLLECTIVES(long, LONG_MIN, LONG_MAX)
INTEGER_COLLECTIVES(ulong, 0, ULONG_MAX)
REAL_COLLECTIVES(float)
REAL_COLLECTIVES(double)

BUILTIN int work_group_any(int predicate) { return work_group_reduce_max((int)(predicate != 0)); }
BUILTIN int work_group_all(int predicate) { return !work_group_any(!predicate); }
