# Each spec/bench/NAME.c is a plain C baseline, built as $(BUILD)/spec/bench/NAME.
# Another .mk in this folder may set NAME_CFLAGS and NAME_LIBS, and adds NAME to BENCH_ABSENT
# when something that it needs is not installed. BENCH_MODULE among its flags makes it a Lua module.
BENCH_ABSENT :=
BENCH_MODULE := -shared -fPIC $(LUA_CFLAGS)
include $(filter-out spec/bench/build.mk,$(wildcard spec/bench/*.mk))

BENCH_NAMES := $(filter-out $(BENCH_ABSENT),$(basename $(notdir $(wildcard spec/bench/*.c))))
BENCH_PROGRAMS := $(BENCH_NAMES:%=$(BUILD)/spec/bench/%)
BENCH_PRODUCTS += $(BENCH_PROGRAMS)

$(BENCH_PROGRAMS): $(BUILD)/spec/bench/%: spec/bench/%.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE -pthread $(WARNINGS) -O2 $($*_CFLAGS) -MMD -MP $< \
	  $($*_LIBS) -ldl -lm -o $@
