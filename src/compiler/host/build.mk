# The target `host` means the instruction set that the plugin would choose.
COMPILER_OBJECTS += $(BUILD)/src/plugins/host/processor.o
