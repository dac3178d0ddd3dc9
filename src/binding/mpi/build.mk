# The C part of offload.mpi, built where MPI is installed. It stands apart, so that nothing else
# links MPI. MPI_PACKAGE names another MPI's pkg-config file, or none.
MPI_PACKAGE ?= $(firstword $(foreach name,mpi-c ompi-c mpich,$(shell pkg-config --exists $(name) 2>/dev/null && echo $(name))))
MPI_SOURCES := $(wildcard src/binding/mpi/*.c) spec/support/mpi/application.c

ifeq ($(filter-out none,$(MPI_PACKAGE)),)
LINT_ABSENT += $(MPI_SOURCES)
else
MPI_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MPI_PACKAGE)))
MPI_LIBS := $(shell pkg-config --libs $(MPI_PACKAGE))
MPI_OBJECTS := $(addprefix $(BUILD)/src/,binding/mpi/module.o binding/mpi/messages.o base/error.o base/system.o)

PRODUCTS += $(BUILD)/offload/mpi_core.so
TEST_PRODUCTS += $(BUILD)/spec/support/mpi/application
LINT_CFLAGS += $(MPI_CFLAGS)

$(BUILD)/src/binding/mpi/%.o: CPPFLAGS += $(LUA_CFLAGS) $(MPI_CFLAGS)
$(BUILD)/offload/mpi_core.so: $(MPI_OBJECTS) src/binding/mpi/exports.map
	@mkdir -p $(@D)
	$(LINK_SHARED) -Wl,--version-script=src/binding/mpi/exports.map $(MPI_OBJECTS) $(MPI_LIBS) $(LIBS) -o $@

$(BUILD)/spec/support/mpi/application: spec/support/mpi/application.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(COMPILE) $(LUA_CFLAGS) $(MPI_CFLAGS) $(LDFLAGS) $< $(LUA_LIBS) $(MPI_LIBS) -o $@
endif
