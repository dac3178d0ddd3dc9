HOST_SPECS := $(addprefix $(BUILD)/spec/c/host/,scheduling tiles)
C_SPECS += $(HOST_SPECS)

$(HOST_SPECS): %: %.o $(patsubst %.c,$(BUILD)/%.o, \
    $(wildcard src/plugins/host/*.c) src/plugins/shared_event.c src/plugins/waiters.c \
    $(addprefix src/base/,buffer.c error.c file.c system.c threads.c))
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBS) -o $@
