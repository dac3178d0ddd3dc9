C_SPECS += $(BUILD)/spec/c/host/scheduling

$(BUILD)/spec/c/host/scheduling: $(patsubst %.c,$(BUILD)/%.o,spec/c/host/scheduling.c \
    $(wildcard src/plugins/host/*.c) src/plugins/shared_event.c src/plugins/waiters.c \
    $(addprefix src/base/,buffer.c error.c file.c system.c))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
