TEST_PRODUCTS += $(BUILD)/pseudo_terminal.so

$(BUILD)/spec/support/terminal/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/pseudo_terminal.so: $(BUILD)/spec/support/terminal/pseudo_terminal.o
	$(LINK_SHARED) $< -o $@
