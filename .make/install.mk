# `make install` and `make uninstall`, which LuaRocks uses too.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
CMAKEDIR ?= $(LIBDIR)/cmake/lua-offload
INCLUDEDIR ?= $(PREFIX)/include
DOCDIR ?= $(PREFIX)/share/doc/lua-offload
LUA_MODULEDIR ?= $(PREFIX)/share/lua/$(LUA_VERSION)
LUA_CMODULEDIR ?= $(PREFIX)/lib/lua/$(LUA_VERSION)

# Where a program that links the static library looks for offload-cc.
$(BUILD)/generated/prefix.h: FORCE
	$(call remember,#define OFFLOAD_BINDIR "$(subst ",\",$(subst \,\\,$(BINDIR)))")

# $(call in,FOLDER) is that folder under DESTDIR, as one word of a command.
in = $(call quote,$(DESTDIR)$1)

# $(call install_tree,FOLDER,FILES,FROM) copies FILES, keeping their paths below FROM.
install_tree = for file in $(2:$3%=%); do install -D -m 644 $3$$file $(call in,$1)/$$file || exit; done
uninstall_tree = for file in $(2:$3%=%); do rm -f $(call in,$1)/$$file; done

INSTALLED_PROGRAMS := $(filter $(BUILD)/bin/%,$(PRODUCTS))
INSTALLED_C_MODULES := $(filter $(BUILD)/offload/%.so,$(PRODUCTS))
INSTALLED_MODULES := $(filter-out lua/offload/command/%,$(LUA_FILES))
INSTALLED_HEADERS := $(wildcard include/*.h)
INSTALLED_DOCS := README.md LICENSE $(sort $(shell find $(wildcard docs examples) -type f ! -name '*.mk'))

.PHONY: install install-module install-library install-docs uninstall
install: install-module install-library install-docs

install-module: all
	install -d $(call in,$(BINDIR)) $(call in,$(LUA_CMODULEDIR)/offload)
	install -m 755 $(INSTALLED_PROGRAMS) $(call in,$(BINDIR))
	install -m 755 $(INSTALLED_C_MODULES) $(call in,$(LUA_CMODULEDIR)/offload)
	@$(call install_tree,$(LUA_MODULEDIR),$(INSTALLED_MODULES),lua/)

install-library: all
	install -d $(call in,$(LIBDIR)/pkgconfig) $(call in,$(CMAKEDIR)) $(call in,$(INCLUDEDIR))
	install -m 644 $(BUILD)/liblua-offload.a $(call in,$(LIBDIR))
	install -m 755 $(BUILD)/$(SONAME) $(call in,$(LIBDIR))
	ln -sf $(SONAME) $(call in,$(LIBDIR)/liblua-offload.so)
	install -m 644 $(INSTALLED_HEADERS) $(call in,$(INCLUDEDIR))
	@$(call describe_package,$(LIBDIR),$(INCLUDEDIR)) >$(call in,$(LIBDIR)/pkgconfig/lua-offload.pc)
	@$(call describe_for_cmake,$(LIBDIR),$(INCLUDEDIR),$(BINDIR),$(CMAKEDIR)) >$(call in,$(CMAKEDIR)/lua-offload-config.cmake)
	install -m 644 $(BUILD)/lua-offload-config-version.cmake $(call in,$(CMAKEDIR))

install-docs:
	@$(call install_tree,$(DOCDIR),$(wildcard $(INSTALLED_DOCS)),)

uninstall:
	rm -f $(foreach name,offload offload-cc,$(call in,$(BINDIR)/$(name)))
	rm -f $(foreach name,liblua-offload.a liblua-offload.so $(SONAME) pkgconfig/lua-offload.pc,$(call in,$(LIBDIR)/$(name)))
	rm -f $(foreach name,config config-version,$(call in,$(CMAKEDIR)/lua-offload-$(name).cmake))
	@$(call uninstall_tree,$(INCLUDEDIR),$(INSTALLED_HEADERS),include/)
	@$(call uninstall_tree,$(LUA_CMODULEDIR),$(INSTALLED_C_MODULES),$(BUILD)/)
	@$(call uninstall_tree,$(LUA_MODULEDIR),$(INSTALLED_MODULES),lua/)
	@$(call uninstall_tree,$(DOCDIR),$(INSTALLED_DOCS),)
	@for folder in $(call in,$(LUA_CMODULEDIR)/offload) $(call in,$(LUA_MODULEDIR)/offload) $(call in,$(DOCDIR)) \
	  $(call in,$(CMAKEDIR)); do \
	  [ ! -d "$$folder" ] || find "$$folder" -type d -empty -delete; \
	done
