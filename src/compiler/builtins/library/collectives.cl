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
/* Each warp leaves its total in the first half of the scratch. The first warp folds those, and
 * answers in the second half, so the next collective may begin while the answers are being read. */
#define ACROSS_WARPS(T, suffix, neutral, fold, gives, total)                                       \
  if (gives) SLOT(T, get_sub_group_id()) = (total);                                                \
  barrier(CLK_LOCAL_MEM_FENCE);                                                                    \
  if (get_sub_group_id() == 0) {                                                                   \
    uint warp = get_sub_group_local_id();                                                          \
    SLOT(T, MOST_LANES + warp) =                                                                   \
        fold##suffix(warp < get_num_sub_groups() ? SLOT(T, warp) : (T)(neutral));                  \
  }                                                                                                \
  barrier(CLK_LOCAL_MEM_FENCE);

/* Up to eight warps reduce sooner by each folding all the totals, in the second half. Their first
 * barrier waits for the last collective's readers, while `x` is still on its way from memory. */
#define GROUP_FOLDS(T, suffix, combine, identity, neutral)                                         \
  HELPER T reduce_few_warps##suffix(T x) {                                                         \
    uint warps = get_num_sub_groups(), item = item_index();                                        \
    local T *totals = &SLOT(T, MOST_LANES);                                                        \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    if (warps == 1) return sub_group_reduce##suffix(x);                                            \
    if (item >= warps && item < 8) totals[item] = (T)(neutral);                                    \
    x = sub_group_reduce##suffix(x);                                                               \
    if (item % MOST_LANES == 0) totals[item / MOST_LANES] = x;                                     \
    barrier(CLK_LOCAL_MEM_FENCE);                                                                  \
    T##4 low = ((local T##4 *)totals)[0], high = ((local T##4 *)totals)[1];                        \
    return combine(combine(combine(low.x, low.y), combine(low.z, low.w)),                          \
                   combine(combine(high.x, high.y), combine(high.z, high.w)));                     \
  }                                                                                                \
  BUILTIN T work_group_reduce##suffix(T x) {                                                       \
    if (get_num_sub_groups() <= 8) return reduce_few_warps##suffix(x);                             \
    x = sub_group_reduce##suffix(x);                                                               \
    ACROSS_WARPS(T, suffix, neutral, sub_group_reduce, get_sub_group_local_id() == 0, x)           \
    return SLOT(T, MOST_LANES);                                                                    \
  }                                                                                                \
  HELPER T scan##suffix(T x, bool exclusive) {                                                     \
    uint lane = get_sub_group_local_id();                                                          \
    x = sub_group_scan_inclusive##suffix(x);                                                       \
    T own = exclusive ? earlier(x, 1) : x;                                                         \
    ACROSS_WARPS(T, suffix, neutral, sub_group_scan_inclusive,                                     \
                 lane == get_sub_group_size() - 1, x)                                              \
    bool has_own = !exclusive || lane;                                                             \
    if (get_sub_group_id() == 0) return has_own ? own : (T)(identity);                             \
    T before = SLOT(T, MOST_LANES - 1 + get_sub_group_id());                                       \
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
