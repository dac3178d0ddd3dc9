# `make lint` checks the whole tree; `make lint FILES="a.c b.lua"` only those files.
CLANG_FORMAT ?= clang-format-16
CLANG_TIDY ?= clang-tidy-16
LUACHECK ?= luacheck
LUALS ?= lua-language-server

FILES := $(shell find $(wildcard src lua include spec examples rockspec) -type f)
LINT_FORMATTED = $(filter %.c %.h %.cpp,$(FILES))
LINT_COMPILED = $(filter-out $(LINT_ABSENT),$(filter %.c,$(FILES)))
LINT_LUA = $(filter %.lua %.rockspec,$(FILES))
LINT_TYPED = $(filter lua/% examples/%,$(LINT_LUA))
LINT_FLAGS = $(DIALECT) $(WARNINGS) $(INCLUDES) $(LINT_CFLAGS:-I%=-isystem %) \
  $(LUA_CFLAGS:-I%=-isystem %)

.PHONY: lint lint-format lint-tidy lint-lua lint-types lint-layers
lint:
	@$(MAKE) --no-print-directory -k lint-format lint-layers lint-lua lint-types lint-tidy

lint-format:
	$(if $(LINT_FORMATTED),@$(CLANG_FORMAT) --dry-run -Werror -ferror-limit=1 $(LINT_FORMATTED))

lint-layers:
	@.make/layers

lint-lua:
	$(if $(LINT_LUA),@$(LUACHECK) --quiet --no-color --codes --formatter plain $(LINT_LUA))

lint-types:
	$(if $(LINT_TYPED),@.make/types $(LUALS) $(BUILD)/lint/types $(LINT_TYPED))

lint-tidy: $(LINT_COMPILED:%=$(BUILD)/lint/%.passed)

$(BUILD)/lint/%.passed: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@$(CC) $(LINT_FLAGS) -MM -MP -MT $@ -MF $(@:.passed=.d) $<
	@$(CLANG_TIDY) --quiet $< -- $(LINT_FLAGS) -fno-caret-diagnostics
	@touch $@
