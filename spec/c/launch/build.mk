C_SPECS += $(BUILD)/spec/c/launch/summary

$(BUILD)/spec/c/launch/summary.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/spec/c/launch/summary: %: %.o $(BUILD)/liblua-offload.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LUA_LIBS) $(LIBS) -o $@
