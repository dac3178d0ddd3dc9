# The suite on other platforms; docs/internals/testing.md says what has passed on each. A platform's
# files stay in $(BUILD)/NAME, so that the machine keeps its own devices, Lua and LLVM.
PLATFORMS := rusticl arm llvm-19 lua-5.5
OTHER_BUILDS += $(PLATFORMS)
.PHONY: $(PLATFORMS:%=test-on-%)

# What .make/platform has unpacked for the target's platform, and that platform's build.
PLATFORM_BUILD = $(BUILD)/$(@:test-on-%=%)
PLATFORM_ROOT = $(abspath $(PLATFORM_BUILD))/root

# $(call prepare_platform,MAKE-ARGUMENTS) installs what the platform needs, and builds.
define prepare_platform
@$(PACKAGES) run test $(@:test-on-%=%)
@.make/platform $(@:test-on-%=%) $(PLATFORM_ROOT)
@$(MAKE) $(BUILD_OPTIONS) $1
endef

test-on-rusticl:
	$(call prepare_platform,test-products)
	OCL_ICD_VENDORS=$(PLATFORM_ROOT)/vendors RUSTICL_ENABLE=llvmpipe LP_CL=1 OFFLOAD_DEVICE=opencl \
	  OFFLOAD_BUILD=$(BUILD) spec/support/run $(SPECS)

# The kernel compiler is this machine's own, which is much faster than an emulated one.
test-on-arm:
	$(call prepare_platform,$(BUILD)/bin/offload-cc)
	@$(MAKE) $(BUILD_OPTIONS) BUILD=$(PLATFORM_BUILD) \
	  $(addprefix $(PLATFORM_BUILD)/,offload/core.so bin/offload liblua-offload.so process_state.so) \
	  CC=aarch64-linux-gnu-gcc LD=aarch64-linux-gnu-ld AR=aarch64-linux-gnu-ar \
	  LLVM_CONFIG= MPI_PACKAGE=none LEVEL_ZERO=no \
	  CFLAGS='$(CFLAGS) $(addprefix -isystem$(PLATFORM_ROOT)/usr/include,/ /aarch64-linux-gnu)' \
	  LDFLAGS='$(foreach folder,/lib /usr/lib,-L$(PLATFORM_ROOT)$(folder)/aarch64-linux-gnu -Wl,-rpath-link,$(PLATFORM_ROOT)$(folder)/aarch64-linux-gnu)' \
	  LUA_CFLAGS=-I$(PLATFORM_ROOT)/usr/include/lua5.4 LUA_LIBS=-llua5.4
	@ln -sf $(abspath $(PLATFORM_BUILD))/offload $(abspath $(PLATFORM_BUILD))/*.so* $(PLATFORM_ROOT)/emulated
	@ln -sf $(abspath $(BUILD))/bin/offload-cc $(PLATFORM_ROOT)/emulated/bin
	PATH=$(PLATFORM_ROOT)/path:$$PATH LUA_CPATH='$(PLATFORM_ROOT)/usr/lib/aarch64-linux-gnu/lua/5.4/?.so' \
	  OFFLOAD_CC=$(abspath $(BUILD))/bin/offload-cc OFFLOAD_BUILD=$(PLATFORM_ROOT)/emulated spec/support/run $(SPECS)

test-on-llvm-19:
	$(call prepare_platform,test-products BUILD=$(PLATFORM_BUILD) LLVM_CONFIG=llvm-config-19)
	OFFLOAD_BUILD=$(PLATFORM_BUILD) spec/support/run $(SPECS)

test-on-lua-5.5:
	$(call prepare_platform,test-products BUILD=$(PLATFORM_BUILD) LUA=$(PLATFORM_ROOT)/lua/bin/lua \
	  LUA_CFLAGS=-I$(PLATFORM_ROOT)/lua/include LUA_LIBS='$(PLATFORM_ROOT)/lua/lib/liblua.so -Wl$(comma)-rpath$(comma)$(PLATFORM_ROOT)/path')
	PATH=$(PLATFORM_ROOT)/path:$$PATH OFFLOAD_BUILD=$(PLATFORM_BUILD) spec/support/run $(SPECS)

comma := ,
