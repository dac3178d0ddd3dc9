/* Arithmetic on plain numbers that Lua lacks, for the Lua layer. None of it is public. */
#include <math.h>

#include "binding/values.h"

/* The nearest number that the type holds. */
static int round_number(lua_State *L) {
  offload_type type = offload_part_type(offload_lua_check_type(L, 1));
  offload_number number;
  unsigned char element[8];
  luaL_argexpected(L, offload_lua_to_number(L, 2, &number), 2, "number");
  offload_lua_try(L, offload_store_number(type, number, element));
  offload_lua_push_number(L, offload_load_number(type, element));
  return 1;
}

/* Applies the C library's counterpart of a function of offload.math to numbers. */
static int call_libm(lua_State *L) {
  static const struct {
    const char *name;
    double (*of_one)(double), (*of_two)(double, double);
  } functions[] = {{"cbrt", cbrt, NULL},
                   {"exp2", exp2, NULL},
                   {"expm1", expm1, NULL},
                   {"log2", log2, NULL},
                   {"log10", log10, NULL},
                   {"log1p", log1p, NULL},
                   {"sinh", sinh, NULL},
                   {"cosh", cosh, NULL},
                   {"tanh", tanh, NULL},
                   {"asinh", asinh, NULL},
                   {"acosh", acosh, NULL},
                   {"atanh", atanh, NULL},
                   {"erf", erf, NULL},
                   {"floor", floor, NULL},
                   {"ceil", ceil, NULL},
                   {"trunc", trunc, NULL},
                   {"round", rint, NULL},
                   {"sqrt", sqrt, NULL},
                   {"exp", exp, NULL},
                   {"log", log, NULL},
                   {"sin", sin, NULL},
                   {"cos", cos, NULL},
                   {"tan", tan, NULL},
                   {"asin", asin, NULL},
                   {"acos", acos, NULL},
                   {"atan", atan, NULL},
                   {"atan2", NULL, atan2},
                   {"hypot", NULL, hypot},
                   {"nextafter", NULL, nextafter},
                   {"copysign", NULL, copysign}};
  const char *name = luaL_checkstring(L, 1);
  double x = luaL_checknumber(L, 2);
  for (size_t i = 0; i < OFFLOAD_LENGTH(functions); i++) {
    if (strcmp(functions[i].name, name) != 0) continue;
    lua_pushnumber(L, functions[i].of_one ? functions[i].of_one(x)
                                          : functions[i].of_two(x, luaL_checknumber(L, 3)));
    return 1;
  }
  return luaL_argerror(L, 1, "no such function");
}

void offload_lua_open_numbers(lua_State *L) {
  offload_lua_add_private(L, (const luaL_Reg[]){{"round", round_number}, {"libm", call_libm}, {0}});
}
