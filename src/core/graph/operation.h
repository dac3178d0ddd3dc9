/* What a node does, and the params and choices through which that changes.
 *
 * An operation is what the script asked for. Its work is that request checked and
 * turned into commands. A change prepares new work for every operation that it
 * concerns, and takes effect only if all of that succeeds. Only a number on which no check
 * depends is written into the old work.
 *
 * References go from nodes to choices to operations to params. The lists that lead
 * back are weak, so a param keeps no graph alive. */
#ifndef OFFLOAD_CORE_GRAPH_OPERATION_H
#define OFFLOAD_CORE_GRAPH_OPERATION_H

#include "core/launch/launch.h"
#include "core/transfer/transfer.h"

typedef struct offload_choice offload_choice;
typedef struct offload_graph offload_graph;
typedef struct offload_node offload_node;
typedef struct offload_operation offload_operation;

/* A place in a weak list, whose head is a pointer to the first. */
typedef struct offload_link {
  struct offload_link *next, **previous;
} offload_link;

static inline void offload_link_insert(offload_link **head, offload_link *link) {
  *link = (offload_link){*head, head};
  if (*head) (*head)->previous = &link->next;
  *head = link;
}

/* This is harmless for a link that is in no list. */
static inline void offload_link_remove(offload_link *link) {
  if (link->previous) *link->previous = link->next;
  if (link->next) link->next->previous = link->previous;
  *link = (offload_link){0};
}

/* ---- Values ---- */

/* An offload_value that owns what it refers to, in little room. Zeros are the number 0. */
typedef struct offload_held {
  offload_value_kind kind;
  union {
    offload_number number;
    offload_array *array;
    struct {
      void *data;
      size_t size;
    } copy;                  /* of bytes, or of a list */
    unsigned char other[16]; /* any other kind, as the value has it */
  };
} offload_held;

offload_status offload_hold(const offload_value *value, offload_held *held);
void offload_held_value(const offload_held *held, offload_value *value);
void offload_held_free(offload_held *held);

typedef struct offload_param {
  offload_object object;
  offload_held value;
  offload_link *operands;
} offload_param;

offload_status offload_param_create(const offload_value *value, offload_param **param);
offload_status offload_param_set(offload_param *param, const offload_value *value);

/* Like offload_hold, but it refuses what is no argument or range. */
offload_status offload_hold_for_param(const offload_value *value, offload_held *held);

typedef struct offload_param_change {
  offload_param *param;
  offload_kernel *kernel; /* unless NULL, what the launches that use the param run from now on */
  offload_held value;
} offload_param_change;

/* Changes distinct params all at once, and leaves their old values in `changes`. If any use
 * refuses, nothing changes. */
offload_status offload_params_change(offload_param_change *changes, size_t count);

/* ---- Work ---- */

#define OFFLOAD_NO_OPERAND UINT32_MAX

/* A read or a write that work makes: of some bytes of a block, or of a program's code. */
typedef struct offload_work_access {
  offload_resource *resource; /* retained by the work */
  uint64_t offset, size;
  uint32_t operand;
  bool is_block, writes;
} offload_work_access;

/* An access with its aliases resolved. Two of them conflict when they have the same `uses`, share a
 * byte, and one writes. */
typedef struct offload_byte_access {
  offload_uses *uses;
  uint64_t begin, end;
  bool writes;
} offload_byte_access;

/* A reload, or anything that the runtime's `block_changes` counts, may change the result. */
offload_byte_access offload_access_bytes(const offload_work_access *access);

static inline bool offload_accesses_conflict(offload_byte_access a, offload_byte_access b) {
  return a.uses == b.uses && (a.writes || b.writes) && a.begin < a.end && b.begin < b.end &&
         a.begin < b.end && b.begin < a.end;
}

typedef struct offload_work {
  offload_object object;
  const void *task;  /* for a host task, which has no commands */
  offload_plan plan; /* a loop or branch has one command */
  bool borrows_plan; /* its kernel is retained, but its arguments follow the accesses */
  /* Its kernel was still being built, so it must be prepared again before it can run. */
  bool provisional;
  uint32_t access_count;
  offload_work_access accesses[];
} offload_work;

/* Checks the operation with its params' present values. */
offload_status offload_work_prepare(const offload_operation *operation, offload_work **work);

/* ---- Operations ---- */

/* The comments list the operands of each kind. */
typedef enum offload_operation_kind {
  OFFLOAD_LAUNCHES, /* the range, then the arguments */
  OFFLOAD_COPIES,   /* to, from */
  OFFLOAD_FILLS,    /* to, value */
  OFFLOAD_CALLS,    /* none: a host task */
  OFFLOAD_LOOPS,    /* flag, the most trips or null, trips */
  OFFLOAD_BRANCHES  /* flag */
} offload_operation_kind;

typedef enum offload_param_use {
  OFFLOAD_AS_VALUE,
  OFFLOAD_AS_SCRATCH, /* its number stands for scratch of that many elements */
  OFFLOAD_AS_LAYOUT   /* a kernel was generated for a number here, or for this type and shape */
} offload_param_use;

typedef struct offload_operand {
  offload_param *param; /* NULL for a constant */
  union {
    offload_held constant;
    struct {
      offload_link link;
      offload_operation *operation;
      offload_param_use use;
      uint32_t unit; /* the size of those elements */
    };
  };
} offload_operand;

/* All of a runtime's operations, for a reload to visit. */
typedef struct offload_operation_list {
  offload_object object;
  offload_runtime *runtime;
  offload_reload_watcher watcher;
  offload_link *first;
  offload_operation *staged; /* between a reload's check and its commit */
} offload_operation_list;

/* Gives a reference to the runtime's one list of operations. */
offload_status offload_operation_list_get(offload_runtime *runtime, offload_operation_list **list);

struct offload_operation {
  offload_object object;
  offload_operation_list *operations;
  offload_link link;
  offload_operation_kind kind;
  uint32_t operand_count;
  offload_kernel *kernel;
  const void *task; /* the binding's key for the function, or for a Lua kernel's call */
  char *line;       /* of the script that captured a generated kernel, for profiles */
  char *label;      /* of a Lua kernel */
  offload_choice *choice;
  offload_work *work, *staged;
  offload_operation *next_staged;
  offload_operand operands[];
};

/* Making one takes three steps: create it, set each operand once, and finish it. */
offload_status offload_operation_create(offload_runtime *runtime, offload_operation_kind kind,
                                        offload_kernel *kernel, const void *task,
                                        uint32_t operand_count, offload_operation **operation);
offload_status offload_operation_set(offload_operation *operation, uint32_t index,
                                     const offload_value *value);
void offload_operation_bind(offload_operation *operation, uint32_t index, offload_param *param,
                            offload_param_use use, uint32_t unit);
/* Takes the operand that `other` has at the index `from`. */
offload_status offload_operation_inherit(offload_operation *operation, uint32_t index,
                                         const offload_operation *other, uint32_t from);
offload_status offload_operation_finish(offload_operation *operation);

offload_status offload_operation_clone(const offload_operation *other,
                                       offload_operation **operation);

/* The operand's present value, borrowed. */
offload_status offload_operation_value(const offload_operation *operation, uint32_t index,
                                       offload_value *value);

/* The device of a finished operation, or NULL for a host task. */
offload_device *offload_operation_device(const offload_operation *operation);

/* A kernel's name, or "copy", "fill", "host task", "loop" or "branch". */
const char *offload_operation_name(const offload_operation *operation);

/* If its work is provisional, waits for its kernel and prepares the work again. */
offload_status offload_operation_await_kernel(offload_operation *operation);

/* ---- Changes ----
 * A change is a list of operations with new work staged; it starts as NULL. */

offload_status offload_change_stage(offload_operation **change, offload_operation *operation);
/* With `memory_moved`, equal accesses may no longer be the same memory. */
void offload_change_commit(offload_operation **change, bool memory_moved);
void offload_change_abandon(offload_operation **change);

/* ---- Choices ---- */

typedef struct offload_alternative {
  offload_operation *operation;
  char *name; /* may be NULL */
} offload_alternative;

/* Every node but a sub-graph has one. A plain node's is its own, with one alternative. */
struct offload_choice {
  offload_object object;
  offload_device *device; /* NULL while it holds only host tasks */
  OFFLOAD_LIST(offload_alternative) alternatives;
  size_t active;
  bool plain, has_task;
  offload_link *nodes;
};

offload_status offload_choice_create(offload_choice **choice);
/* Adds and retains a finished operation. No node may have the choice yet. */
offload_status offload_choice_add(offload_choice *choice, offload_operation *operation,
                                  const char *name);
offload_status offload_choice_plain(offload_operation *operation, offload_choice **choice);

static inline offload_operation *offload_choice_active(const offload_choice *choice) {
  return choice->alternatives.items[choice->active].operation;
}

/* Returns the alternative's own name, or else its operation's. */
const char *offload_choice_name(const offload_choice *choice, size_t index);

/* Both concern all of its alternatives, and take NULL. */
bool offload_choice_is_provisional(const offload_choice *choice);
offload_status offload_choice_await_kernels(offload_choice *choice);

void offload_choice_select(offload_choice *choice, size_t index);

/* Puts a finished operation of the same kind in the active alternative's place. */
offload_status offload_choice_replace(offload_choice *choice, offload_operation *operation);

/* A launch, and one with other operands that is to take its place, and is not finished. */
typedef struct offload_replacement {
  offload_operation *old, *made;
} offload_replacement;

/* Like offload_params_change, but with each new launch in place of the old. Each must use a param
 * that changes. */
offload_status offload_replace_launches(offload_param_change *changes, size_t count,
                                        const offload_replacement *replacements, size_t replaced);

/* Tells its nodes that some alternative's accesses `moved`, or that what they run is `stale`. */
void offload_choice_changed(offload_choice *choice, bool moved, bool stale);

/* Selects the fastest alternative. Unless it `recalled` the answer from the cache, it
 * gives each one's time in `seconds`. */
offload_status offload_choice_tune(offload_choice *choice, bool may_recall, double *seconds,
                                   bool *recalled);

#endif
