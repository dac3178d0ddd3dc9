TEST_PRODUCTS += $(BUILD)/process_state.so

$(BUILD)/spec/support/process/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/process_state.so: $(BUILD)/spec/support/process/process_state.o
	$(LINK_SHARED) $< -lm -o $@
