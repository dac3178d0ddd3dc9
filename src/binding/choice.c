/* Choices: making, selecting, calling and tuning them. */
#include <stdio.h>

#include "binding/lua_kernel.h"

enum { MOST_ALTERNATIVES = 4096, MOST_ITEMS = 2 + OFFLOAD_MAX_ARGUMENT_BYTES / 8 };

static offload_choice *choice_at(lua_State *L, int index) {
  return offload_lua_check(L, index, &offload_lua_choice);
}

/* The highest position in a table whose keys are positions up to `most`, and maybe `allowed`. */
static int measure(lua_State *L, int table, int most, const char *allowed, const char *what) {
  int last = 0;
  for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TSTRING) {
      if (allowed && strcmp(lua_tostring(L, -2), allowed) == 0) continue;
      offload_lua_error(L, "%s has an unknown key '%.100s'", what, lua_tostring(L, -2));
    }
    lua_Integer position = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
    if (position < 1 || position > most)
      offload_lua_error(L, "%s must be a list of at most %d items", what, most);
    if (position > last) last = (int)position;
  }
  return last;
}

/* The choice is at 2, and what stands for the alternative at 3. */
static void add_alternative(lua_State *L, int number) {
  enum { CHOICE = 2, GIVEN, NAME, ACTION, OPERANDS };
  char what[32];
  snprintf(what, sizeof what, "alternative %d", number);
  if (lua_istable(L, GIVEN)) {
    int count = measure(L, GIVEN, MOST_ITEMS, "name", what);
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    offload_lua_option(L, GIVEN, "name");
    for (int i = 1; i <= count || i == 1; i++) lua_rawgeti(L, GIVEN, i);
  } else {
    lua_pushnil(L);
    lua_pushvalue(L, GIVEN);
  }
  const char *name = lua_isnil(L, NAME) ? NULL : offload_lua_check_text(L, NAME, "a name");
  if (lua_istable(L, GIVEN)) offload_lua_lower(L, ACTION, true);
  bool calls = lua_isfunction(L, ACTION) && lua_gettop(L) == ACTION;
  if (!calls && !(lua_istable(L, GIVEN) && offload_lua_test(L, ACTION, &offload_lua_kernel)))
    offload_lua_error(L, "%s must be { kernel, range, arguments... } or { function }, got %s%s",
                      what, lua_istable(L, GIVEN) ? "a table that starts with " : "",
                      offload_lua_kind_of(L, ACTION));
  if (!calls && lua_gettop(L) == ACTION) lua_pushnil(L);
  for (int i = OPERANDS; i <= lua_gettop(L); i++) offload_lua_resolve_operand(L, i);
  const void *task = calls ? offload_lua_keep_task(L, CHOICE, ACTION)
                           : offload_lua_keep_anchor(L, CHOICE, OPERANDS);
  offload_lua_keep_followers(L, OPERANDS, lua_gettop(L));
  offload_kernel *kernel = calls ? NULL : offload_lua_check(L, ACTION, &offload_lua_kernel);
  offload_choice *choice = choice_at(L, CHOICE);
  offload_operation *operation = NULL;
  offload_status status =
      offload_lua_make_operation(L, calls ? OFFLOAD_CALLS : OFFLOAD_LAUNCHES, kernel, task,
                                 OPERANDS, lua_gettop(L) - ACTION, &operation);
  if (status == OFFLOAD_OK) status = offload_choice_add(choice, operation, name);
  offload_release(operation);
  if (status != OFFLOAD_OK) offload_lua_error(L, "%s: %s", what, offload_error_message());
}

static int create_choice(lua_State *L) {
  lua_settop(L, 1);
  if (!lua_istable(L, 1))
    offload_lua_error(L, "a choice is made from a list of alternatives, got %s",
                      offload_lua_kind_of(L, 1));
  int count = measure(L, 1, MOST_ALTERNATIVES, NULL, "a choice");
  if (count == 0)
    offload_lua_error(L, "a choice needs at least one alternative; the list is empty");
  offload_handle *handle = offload_lua_new(L, &offload_lua_choice);
  offload_choice *choice = NULL;
  offload_lua_try(L, offload_choice_create(&choice));
  offload_lua_give(handle, choice);
  for (int number = 1; number <= count; number++) {
    lua_rawgeti(L, 1, number);
    add_alternative(L, number);
    lua_settop(L, 2);
  }
  return 1;
}

static void list_names(const offload_choice *choice, char *text, size_t size) {
  size_t used = 0;
  for (size_t i = 0; i < choice->alternatives.count && used < size; i++)
    used +=
        (size_t)snprintf(text + used, size - used, "%s%s%s", i ? ", " : "",
                         offload_choice_name(choice, i), i == choice->active ? " (active)" : "");
}

/* An alternative with no name goes by its kernel's, unless another was given that name. */
static size_t find_name(lua_State *L, const offload_choice *choice, const char *name) {
  for (int given = 1; given >= 0; given--)
    for (size_t i = 0; i < choice->alternatives.count; i++)
      if ((choice->alternatives.items[i].name != NULL) == given &&
          strcmp(offload_choice_name(choice, i), name) == 0)
        return i;
  char names[1024] = "";
  list_names(choice, names, sizeof names);
  offload_lua_error(L, "the choice has no alternative named '%.100s'; it has %s", name, names);
}

static int select_alternative(lua_State *L) {
  lua_settop(L, 2);
  offload_handle *handle = offload_lua_check_handle(L, 1, &offload_lua_choice);
  offload_lua_check_not_capturing(L, handle->state, "select");
  offload_choice *choice = handle->object;
  if (lua_type(L, 2) == LUA_TSTRING) {
    offload_choice_select(choice, find_name(L, choice, offload_lua_check_text(L, 2, "a name")));
  } else {
    int64_t index = offload_lua_check_integer(L, 2, "an alternative that is not a name");
    if (index < 1 || (uint64_t)index > choice->alternatives.count)
      offload_lua_error(L, "alternative %lld is out of range: the choice has 1 to %zu",
                        (long long)index, choice->alternatives.count);
    offload_choice_select(choice, (size_t)index - 1);
  }
  lua_settop(L, 1);
  return 1;
}

static const offload_work *active_work(lua_State *L) {
  return offload_choice_active(choice_at(L, 1))->work;
}

static int call(lua_State *L) {
  offload_lua_state *state = offload_lua_check_handle(L, 1, &offload_lua_choice)->state;
  if (lua_gettop(L) > 1)
    offload_lua_error(L, "a choice takes no arguments: each alternative has its own");
  if (offload_lua_is_capturing(L, state)) {
    offload_lua_add_choice(L, offload_lua_push_capturing(L), 1);
    return 1;
  }
  for (uint32_t i = 0; state->watched && i < active_work(L)->access_count; i++) {
    const offload_work_access *access = &active_work(L)->accesses[i];
    if (access->is_block && access->writes)
      offload_lua_before_write(L, state, (offload_block *)access->resource);
  }
  const offload_work *work = active_work(L);
  if (work->task) {
    if (lua_getiuservalue(L, 1, 1) == LUA_TTABLE) lua_rawgetp(L, -1, work->task);
    lua_call(L, 0, 0);
    return 0;
  }
  state->launcher = L;
  offload_kernel *kernel = work->plan.kernels[0];
  offload_lua_try(L, offload_submit(kernel->device->queue, &work->plan.commands[0], kernel));
  return 0;
}

static int tune(lua_State *L) {
  lua_settop(L, 2);
  offload_lua_state *state = offload_lua_check_handle(L, 1, &offload_lua_choice)->state;
  offload_lua_check_not_capturing(L, state, "tune");
  offload_lua_check_options(L, 2, (const char *const[]){"again", NULL});
  bool again = offload_lua_flag_option(L, 2, "again"), recalled = false;
  size_t count = choice_at(L, 1)->alternatives.count;
  double *seconds = offload_lua_buffer(L, count * sizeof *seconds);
  state->launcher = L;
  offload_status status = offload_choice_tune(choice_at(L, 1), !again, seconds, &recalled);
  if (status == OFFLOAD_NO_MEMORY) {
    lua_gc(L, LUA_GCCOLLECT);
    status = offload_choice_tune(choice_at(L, 1), !again, seconds, &recalled);
  }
  offload_lua_try(L, status);
  lua_pushinteger(L, (lua_Integer)choice_at(L, 1)->active + 1);
  if (recalled) return 1;
  lua_createtable(L, (int)count, 0);
  for (size_t i = 0; i < count; i++) {
    lua_pushnumber(L, seconds[i]);
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return 2;
}

static bool choice_field(lua_State *L, void *object, const char *key) {
  const offload_choice *choice = object;
  if (strcmp(key, "active") == 0) {
    lua_pushinteger(L, (lua_Integer)choice->active + 1);
    return true;
  }
  if (strcmp(key, "names") != 0) return false;
  lua_newtable(L);
  for (size_t i = 0; i < choice_at(L, 1)->alternatives.count; i++) {
    lua_pushstring(L, offload_choice_name(choice, i));
    lua_rawseti(L, -2, (lua_Integer)i + 1);
  }
  return true;
}

static void describe_choice(void *object, char *text, size_t size) {
  size_t used = (size_t)snprintf(text, size, "choice of ");
  list_names(object, text + used, size - used);
}

const offload_lua_type offload_lua_choice = {
    .name = "choice",
    .user_values = 1,
    .methods = (const luaL_Reg[]){{"select", select_alternative}, {"tune", tune}, {0}},
    .metamethods = (const luaL_Reg[]){{"__call", call}, {0}},
    .field = choice_field,
    .describe = describe_choice,
};

void offload_lua_open_choice(lua_State *L) {
  offload_lua_define_type(L, &offload_lua_choice);
  offload_lua_add_public(L, (const luaL_Reg[]){{"choice", create_choice}, {0}});
}
