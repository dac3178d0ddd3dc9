# Without Level Zero's headers, absent.c stands in for all that needs them.
ifeq ($(origin LEVEL_ZERO),undefined)
LEVEL_ZERO := $(shell $(CC) $(CPPFLAGS) -E -include level_zero/ze_api.h -x c /dev/null \
  >/dev/null 2>&1 && echo yes)
endif

ifeq ($(LEVEL_ZERO),yes)
SOURCES := $(filter-out src/plugins/level_zero/absent.c,$(SOURCES))
else
NEEDS_LEVEL_ZERO := $(filter-out %/absent.c %/range_parameters.c, \
  $(wildcard src/plugins/level_zero/*.c))
SOURCES := $(filter-out $(NEEDS_LEVEL_ZERO),$(SOURCES))
LINT_ABSENT += $(NEEDS_LEVEL_ZERO)
endif
