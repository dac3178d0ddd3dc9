# ccache cannot see what the assembler includes.
$(BUILD)/src/language/status_source.o: export CCACHE_DISABLE := 1
$(BUILD)/src/language/status_source.o: src/language/status_layout.h src/language/status.cl
$(BUILD)/src/language/prelude/rewrite.o: export CCACHE_DISABLE := 1
$(BUILD)/src/language/prelude/rewrite.o: src/language/image_layout.h src/language/prelude/images.cl \
  src/language/prelude/offsets.cl
