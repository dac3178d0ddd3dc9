# offload-cc adds the prelude to source that is to become SPIR-V.
COMPILER_OBJECTS += $(BUILD)/src/language/prelude/prelude.o $(BUILD)/src/language/prelude/outline.o \
  $(BUILD)/src/language/scan.o

# ccache cannot see what the assembler includes.
$(BUILD)/src/language/prelude/prelude.o: export CCACHE_DISABLE := 1
$(BUILD)/src/language/prelude/prelude.o: $(wildcard src/language/prelude/*.cl)
