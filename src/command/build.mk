# The `offload` command.
COMMAND_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard src/command/*.c))
COMMAND_FILES := $(sort $(wildcard lua/offload/command/*.lua))

# Lua goes inside where it has a static library: it then starts and runs as fast as the stock
# interpreter, and the command needs no Lua on the machine that it runs on.
ifndef COMMAND_LUA_LIBS
COMMAND_LUA_LIBS = $(foreach word,$(LUA_LIBS),$(or $(filter /%,$(if $(filter -llua%,$(word)),\
  $(shell $(CC) -print-file-name=$(word:-l%=lib%.a)))),$(word)))
endif

PRODUCTS += $(BUILD)/bin/offload
GENERATED += $(BUILD)/generated/command_sources.h

$(BUILD)/generated/command_sources.h: src/library/embed.lua $(COMMAND_FILES) $(BUILD)/lua-files
	@mkdir -p $(@D)
	$(LUA) $< $(COMMAND_FILES) >$@

$(BUILD)/src/command/%.o: CPPFLAGS += $(LUA_CFLAGS)

# -E: C modules that scripts load find Lua's symbols, and ours, in the executable.
$(BUILD)/bin/offload: $(COMMAND_OBJECTS) $(BUILD)/liblua-offload.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,-E $^ $(COMMAND_LUA_LIBS) -ledit $(LIBS) -o $@
