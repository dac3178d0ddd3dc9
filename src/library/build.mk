# liblua-offload, for applications: the module with its Lua layer built in.
LUA_FILES := $(sort $(shell find lua/offload -name '*.lua'))
LAYER_FILES := $(filter-out lua/offload/command/% lua/offload/meta/%,$(LUA_FILES))
LIBRARY_OBJECTS = $(OBJECTS) $(BUILD)/src/library/sources.o
SONAME := liblua-offload.so.$(firstword $(subst ., ,$(VERSION)))

PRODUCTS += $(BUILD)/liblua-offload.a $(BUILD)/liblua-offload.so $(BUILD)/lua-offload.pc \
  $(BUILD)/lua-offload-config.cmake $(BUILD)/lua-offload-config-version.cmake
GENERATED += $(addprefix $(BUILD)/generated/,layer_sources.h help_topics.h arities.h prefix.h)

$(BUILD)/lua-files: FORCE
	$(call remember,$(LUA_FILES))

$(BUILD)/generated/layer_sources.h: src/library/embed.lua $(LAYER_FILES) $(BUILD)/lua-files
	@mkdir -p $(@D)
	$(LUA) $< $(LAYER_FILES) >$@

$(BUILD)/generated/help_topics.h: src/library/help_topics.lua $(LUA_FILES) $(BUILD)/lua-files
	@mkdir -p $(@D)
	$(LUA) $< $(filter-out lua/offload/command/%,$(LUA_FILES)) >$@

$(BUILD)/generated/arities.h: src/library/help_topics.lua $(LUA_FILES) $(BUILD)/lua-files
	@mkdir -p $(@D)
	$(LUA) $< --arities $(filter lua/offload/meta/%,$(LUA_FILES)) >$@

$(BUILD)/src/library/%.o: CPPFLAGS += $(LUA_CFLAGS)

# One object, so that a program exports the whole interface to the C modules that it loads.
$(BUILD)/liblua-offload.a: $$(LIBRARY_OBJECTS) $(BUILD)/objects
	$(LD) -r $(LIBRARY_OBJECTS) -o $(BUILD)/lua-offload.o
	rm -f $@
	$(AR) rcs $@ $(BUILD)/lua-offload.o

# Lua's own symbols come from the application.
$(BUILD)/liblua-offload.so: $$(LIBRARY_OBJECTS) $(BUILD)/objects
	$(LINK_SHARED) -Wl,-soname,$(SONAME) $(LIBRARY_OBJECTS) $(LIBS) -o $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# $(call describe_package,LIBDIR,INCLUDEDIR) prints lua-offload.pc. It names the Lua that the
# library was built for; a host with a Lua of its own links that instead.
space := $() $()
describe_package = printf '%s\n' \
  $(call quote,libdir=$(subst $(space),\ ,$1)) $(call quote,includedir=$(subst $(space),\ ,$2)) '' \
  'Name: lua-offload' 'Description: Kernels on any device, from Lua $(LUA_VERSION)' \
  'Version: $(VERSION)' $(call quote,Cflags: -I$${includedir} $(LUA_CFLAGS)) \
  $(call quote,Libs: -L$${libdir} -llua-offload $(LUA_LIBS)) $(call quote,Libs.private: $(LIBS))

# For using the library where it was built.
$(BUILD)/lua-offload.pc: $(BUILD)/settings src/library/build.mk
	@$(call describe_package,$(abspath $(BUILD)),$(CURDIR)/include) >$@

# $(call describe_for_cmake,LIBDIR,INCLUDEDIR,BINDIR,FOLDER) prints the config file that goes in FOLDER.
# Its paths are relative, so an installation may be moved.
relative_to = "$$(realpath -ms --relative-to=$(call quote,$1) $(call quote,$2))"
describe_for_cmake = { printf 'set(_lua_offload_%s [==[%s]==])\n' libdir $(call relative_to,$4,$1) \
  includedir $(call relative_to,$4,$2) bindir $(call relative_to,$4,$3) soname $(SONAME) \
  lua_cflags $(call quote,$(LUA_CFLAGS)) lua_libs $(call quote,$(LUA_LIBS)); cat src/library/config.cmake; }

$(BUILD)/lua-offload-config.cmake: src/library/config.cmake $(BUILD)/settings src/library/build.mk
	@$(call describe_for_cmake,$(BUILD),include,$(BUILD)/bin,$(BUILD)) >$@

$(BUILD)/lua-offload-config-version.cmake: src/library/version.cmake include/offload.h
	@{ echo 'set(PACKAGE_VERSION $(VERSION))'; cat $<; } >$@
