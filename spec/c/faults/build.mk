# A Lua interpreter in which anything that offload relies on can be made to fail.
FAULTS_WRAPPED := malloc calloc realloc reallocarray aligned_alloc strdup strndup free \
  write pwrite fdatasync linkat rename
TEST_PRODUCTS += $(BUILD)/spec/c/faults/lua

$(BUILD)/spec/c/faults/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/spec/c/faults/lua: $(patsubst %.c,$(BUILD)/%.o,$(wildcard spec/c/faults/*.c)) \
  $(BUILD)/liblua-offload.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(FAULTS_WRAPPED:%=-Wl,--wrap=%) $^ $(LUA_LIBS) $(LIBS) -o $@
