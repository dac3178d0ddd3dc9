# Without Level Zero's headers, absent.c stands in for the plugin.
LEVEL_ZERO ?= $(shell $(CC) $(CPPFLAGS) -E -include level_zero/ze_api.h -x c /dev/null \
  >/dev/null 2>&1 && echo yes)
LEVEL_ZERO := $(LEVEL_ZERO)

ifeq ($(LEVEL_ZERO),yes)
SOURCES := $(filter-out src/plugins/level_zero/absent.c,$(SOURCES))
else
LINT_ABSENT += $(filter-out %/absent.c,$(wildcard src/plugins/level_zero/*.c))
SOURCES := $(filter-out src/plugins/level_zero/%,$(SOURCES)) src/plugins/level_zero/absent.c
endif
