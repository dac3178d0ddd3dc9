/* Making the nth use of something fail. Only the interpreter's thread meets faults. */
#ifndef OFFLOAD_SPEC_FAULTS_H
#define OFFLOAD_SPEC_FAULTS_H

#include <offload_plugin.h>

typedef enum fault_kind {
  NO_FAULT,
  LUA_MEMORY,     /* one allocation of Lua's, and its retry after a collection */
  ALL_LUA_MEMORY, /* that one, and every later one */
  C_MEMORY,       /* one malloc or the like */
  CALL_FAILS,     /* one call of the plugin */
  CALL_LACKS_MEMORY,
  DEVICE_LOST, /* that call, and every later one */
  KILLED       /* the process, in one of its writes or the calls that publish a file */
} fault_kind;

typedef struct fault_plan {
  fault_kind kind;
  uint64_t countdown;
  bool struck;
} fault_plan;

extern _Thread_local fault_plan offload_fault;

static inline bool fault_strikes(fault_kind kind) {
  if (offload_fault.kind != kind || offload_fault.struck || --offload_fault.countdown) return false;
  return offload_fault.struck = true;
}

/* While this is set, blocks from malloc count in offload_fault_blocks until they are freed. */
extern _Thread_local bool offload_fault_counts_blocks;
size_t offload_fault_blocks(void);

/* The plugin "faulty": many devices, each of them the first device of `wrapped`. A launch of
 * a kernel called `doomed` is accepted, and reported by the wait that sees its end. */
offload_status offload_fault_register(const offload_plugin *wrapped);
/* The objects that it has made, and that have not been released. */
int64_t offload_fault_objects(void);
/* Forgets a lost device, and returns the name of a call that came after the loss and
 * released nothing, or NULL. */
const char *offload_fault_recover(void);

#endif
