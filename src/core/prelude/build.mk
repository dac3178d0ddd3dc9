# offload-cc adds the prelude to source that is to become SPIR-V.
COMPILER_OBJECTS += $(BUILD)/src/core/prelude/prelude.o $(BUILD)/src/core/prelude/tokens.o

# ccache cannot see what the assembler includes.
$(BUILD)/src/core/prelude/prelude.o: export CCACHE_DISABLE := 1
$(BUILD)/src/core/prelude/prelude.o: src/core/prelude/atomics.cl src/core/prelude/collectives.cl
