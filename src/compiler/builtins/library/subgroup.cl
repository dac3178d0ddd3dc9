/* Sub-groups: warps on CUDA, and the lanes of a vector on the host. A sub-group is a run of
 * work-items with consecutive linear ids, and only a group's last may be cut short. */

#ifdef CUDA
enum { MOST_LANES = 32 };

uint warp_lane(void) __asm("llvm.nvvm.read.ptx.sreg.laneid");
uint warp_shuffle(uint members, uint x, uint lane, uint last) __asm("llvm.nvvm.shfl.sync.idx.i32");
uint warp_swap(uint members, uint x, uint bits, uint last) __asm("llvm.nvvm.shfl.sync.bfly.i32");
void warp_barrier(uint members) __asm("llvm.nvvm.bar.warp.sync");

BUILTIN uint get_max_sub_group_size(void) { return MOST_LANES; }
BUILTIN uint get_sub_group_local_id(void) { return warp_lane(); }
BUILTIN uint get_sub_group_id(void) { return item_index() / MOST_LANES; }

BUILTIN uint get_sub_group_size(void) {
  return min(item_count() - get_sub_group_id() * MOST_LANES, (uint)MOST_LANES);
}

/* A warp does not wait for members that have ended, or that a short warp never had. */
HELPER uint read_lane(uint x, uint lane) { return warp_shuffle(~0U, x, lane, MOST_LANES - 1); }
HELPER uint swap_lanes(uint x, uint bits) { return warp_swap(~0U, x, bits, MOST_LANES - 1); }
HELPER void meet_lanes(void) { warp_barrier(~0U); }

/* The program's own shuffles may be reached by only some members. offload-cc says which. */
uint __offload_members(void);
HELPER uint read_member(uint x, uint lane) {
  return warp_shuffle(__offload_members(), x, lane, MOST_LANES - 1);
}
HELPER uint swap_members(uint x, uint bits) {
  return warp_swap(__offload_members(), x, bits, MOST_LANES - 1);
}

/* Asking about the group, and not the warp, gives a test that all warps share. */
HELPER bool is_whole(void) { return item_count() % MOST_LANES == 0; }
#else
enum { MOST_LANES = 16 };

BUILTIN __attribute__((const)) uint get_max_sub_group_size(void);
BUILTIN __attribute__((const)) uint get_sub_group_local_id(void);
BUILTIN __attribute__((const)) uint get_sub_group_id(void);
BUILTIN __attribute__((const)) uint get_sub_group_size(void);
uint __offload_shuffle(uint x, uint lane, uint sub_group);

HELPER uint read_lane(uint x, uint lane) { return __offload_shuffle(x, lane, get_sub_group_id()); }
HELPER uint swap_lanes(uint x, uint bits) { return read_lane(x, get_sub_group_local_id() ^ bits); }
/* A shuffle has the lanes run in step, and no access moves across it. */
HELPER void meet_lanes(void) { read_lane(0, 0); }
#define read_member read_lane
#define swap_members swap_lanes

HELPER bool is_whole(void) { return false; }
#endif

BUILTIN uint get_num_sub_groups(void) { return (item_count() - 1) / get_max_sub_group_size() + 1; }
BUILTIN uint get_enqueued_num_sub_groups(void) { return get_num_sub_groups(); }

BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) {
  (void)flags;
  meet_lanes();
}

BUILTIN void sub_group_barrier(cl_mem_fence_flags flags, memory_scope scope) {
  if (is_beyond_group(scope)) fence(flags, scope);
  meet_lanes();
  if (is_beyond_group(scope)) fence(flags, scope);
}

/* Values of any size move as words. U is the unsigned type of T's size. */
#define MOVE(kind, T, U, name, primitive)                                                          \
  kind T name(T x, uint operand) {                                                                 \
    ulong bits = AS(U, x), high = sizeof(T) == 8 ? primitive((uint)(bits >> 32), operand) : 0;     \
    return AS(T, (U)(high << 32 | primitive((uint)bits, operand)));                                \
  }

#define SHUFFLES(T, U)                                                                             \
  MOVE(BUILTIN, T, U, sub_group_broadcast, read_lane)                                              \
  MOVE(HELPER, T, U, swap, swap_lanes)                                                             \
  MOVE(BUILTIN, T, U, sub_group_shuffle, read_member)                                              \
  MOVE(BUILTIN, T, U, sub_group_shuffle_xor, swap_members)                                         \
  HELPER T earlier(T x, uint distance) {                                                           \
    return sub_group_broadcast(x, get_sub_group_local_id() - distance);                            \
  }                                                                                                \
  BUILTIN T sub_group_shuffle_up(T x, uint distance) {                                             \
    return sub_group_shuffle(x, get_sub_group_local_id() - distance);                              \
  }                                                                                                \
  BUILTIN T sub_group_shuffle_down(T x, uint distance) {                                           \
    return sub_group_shuffle(x, get_sub_group_local_id() + distance);                              \
  }

#define ADD(a, b) ((a) + (b))
#define EACH_HALVING(distance)                                                                     \
  _Pragma("unroll") for (uint distance = MOST_LANES / 2; distance; distance /= 2)

/* Both ways of reducing combine the same pairs, so they round alike. */
#define SUB_GROUP_FOLDS(T, suffix, combine, identity)                                              \
  BUILTIN T sub_group_reduce##suffix(T x) {                                                        \
    if (is_whole()) {                                                                              \
      EACH_HALVING(distance) x = (T)combine(x, swap(x, distance));                                 \
      return x;                                                                                    \
    }                                                                                              \
    EACH_HALVING(distance) {                                                                       \
      T other = swap(x, distance);                                                                 \
      x = (get_sub_group_local_id() ^ distance) < get_sub_group_size() ? (T)combine(x, other) : x; \
    }                                                                                              \
    return sub_group_broadcast(x, 0);                                                              \
  }                                                                                                \
  BUILTIN T sub_group_scan_inclusive##suffix(T x) {                                                \
    _Pragma("unroll") for (uint distance = 1; distance < MOST_LANES; distance *= 2) {              \
      T other = earlier(x, distance);                                                              \
      x = get_sub_group_local_id() >= distance ? (T)combine(other, x) : x;                         \
    }                                                                                              \
    return x;                                                                                      \
  }                                                                                                \
  BUILTIN T sub_group_scan_exclusive##suffix(T x) {                                                \
    x = earlier(sub_group_scan_inclusive##suffix(x), 1);                                           \
    return get_sub_group_local_id() ? x : (T)(identity);                                           \
  }

#define SUB_GROUP_FUNCTIONS(T, U, least, most, lowest, highest)                                    \
  SHUFFLES(T, U)                                                                                   \
  SUB_GROUP_FOLDS(T, _add, ADD, 0)                                                                 \
  SUB_GROUP_FOLDS(T, _min, least, highest)                                                         \
  SUB_GROUP_FOLDS(T, _max, most, lowest)

SUB_GROUP_FUNCTIONS(char, uchar, min, max, CHAR_MIN, CHAR_MAX)
SUB_GROUP_FUNCTIONS(uchar, uchar, min, max, 0, UCHAR_MAX)
SUB_GROUP_FUNCTIONS(short, ushort, min, max, SHRT_MIN, SHRT_MAX)
SUB_GROUP_FUNCTIONS(ushort, ushort, min, max, 0, USHRT_MAX)
SUB_GROUP_FUNCTIONS(int, uint, min, max, INT_MIN, INT_MAX)
SUB_GROUP_FUNCTIONS(uint, uint, min, max, 0, UINT_MAX)
SUB_GROUP_FUNCTIONS(long, ulong, min, max, LONG_MIN, LONG_MAX)
SUB_GROUP_FUNCTIONS(ulong, ulong, min, max, 0, ULONG_MAX)
SUB_GROUP_FUNCTIONS(float, uint, fmin, fmax, -INFINITY, INFINITY)
SUB_GROUP_FUNCTIONS(double, ulong, fmin, fmax, -INFINITY, INFINITY)

#ifdef CUDA
bool warp_any(uint members, bool predicate) __asm("llvm.nvvm.vote.any.sync");
BUILTIN int sub_group_any(int predicate) { return warp_any(~0U, predicate != 0); }
#else
BUILTIN int sub_group_any(int predicate) { return sub_group_reduce_max((int)(predicate != 0)); }
#endif
BUILTIN int sub_group_all(int predicate) { return !sub_group_any(!predicate); }
