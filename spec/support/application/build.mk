TEST_PRODUCTS += $(BUILD)/application.so

$(BUILD)/spec/support/application/%.o: CPPFLAGS += $(LUA_CFLAGS)
$(BUILD)/application.so: $(BUILD)/spec/support/application/application.o $(BUILD)/offload/core.so
	$(LINK_SHARED) $< -L$(BUILD)/offload -l:core.so -Wl,-rpath,'$$ORIGIN/offload' -o $@
