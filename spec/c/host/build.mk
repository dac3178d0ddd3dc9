C_SPECS += $(BUILD)/spec/c/host/scheduling

$(BUILD)/spec/c/host/scheduling: $(patsubst %.c,$(BUILD)/%.o,spec/c/host/scheduling.c \
    $(wildcard src/plugins/host/*.c) src/base/error.c src/base/system.c)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
