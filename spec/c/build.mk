# Programs that embed the library: the C specs, and the examples in C.
EMBEDDING_SPECS := $(addprefix $(BUILD)/spec/c/,states builds cancel guest foreign adoption ledger)
EMBEDDING_EXAMPLES := $(BUILD)/examples/embed/particles $(BUILD)/examples/plugin/tiny
C_SPECS += $(EMBEDDING_SPECS)
TEST_PRODUCTS += $(EMBEDDING_EXAMPLES) $(BUILD)/spec/c/cplusplus

$(addsuffix .o,$(EMBEDDING_SPECS) $(EMBEDDING_EXAMPLES)): CPPFLAGS += $(LUA_CFLAGS)
$(EMBEDDING_SPECS) $(EMBEDDING_EXAMPLES): %: %.o $(BUILD)/liblua-offload.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LUA_LIBS) $(LIBS) -o $@

# Against the shared library, which a C++ program must be able to use.
$(BUILD)/spec/c/cplusplus: spec/c/cplusplus.cpp $(wildcard include/*.h) $(BUILD)/liblua-offload.so
	@mkdir -p $(@D)
	$(CXX) -std=c++11 -Wall -Wextra -Werror $(CFLAGS) $(LDFLAGS) -Iinclude $(LUA_CFLAGS) $< \
	  -L$(BUILD) -llua-offload -Wl,-rpath,'$$ORIGIN/../..' $(LUA_LIBS) -o $@
