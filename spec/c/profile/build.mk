C_SPECS += $(BUILD)/spec/c/profile/long

$(BUILD)/spec/c/profile/long.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/spec/c/profile/long: %: %.o $(BUILD)/liblua-offload.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LUA_LIBS) $(LIBS) -o $@
