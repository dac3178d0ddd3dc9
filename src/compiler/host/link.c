/* The object comes from LLVM a moment before, and is all of the program. So linking is only laying
 * out its sections and applying the few relocations of small position-independent code. */
#include "compiler/host/link.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/host/image.h"

bool offload_cpu_has_maths(const char *name) {
  void *maths = dlopen("libm.so.6", RTLD_LAZY);
  Dl_info found;
  struct link_map *map = NULL;
  void *function = maths ? dlsym(maths, name) : NULL;
  /* A search of the maths library goes on into the C library. */
  return function && dladdr(function, &found) && dlinfo(maths, RTLD_DI_LINKMAP, &map) == 0 &&
         (uintptr_t)found.dli_fbase == map->l_addr;
}

void *offload_cpu_vector_maths(void) { return dlopen("libmvec.so.1", RTLD_LAZY); }

/* Each symbol that is not local has a slot in the data for its address, and a stub in the code
 * that jumps there. */
enum { SLOT_BYTES = 8, STUB_BYTES = 16 };

static const uint64_t UNPLACED = UINT64_MAX;

/* Places are offsets from the start of the loaded code. */
typedef struct linker {
  const char *object, *names;
  const Elf64_Ehdr *header;
  const Elf64_Shdr *sections;
  const Elf64_Sym *symbols;
  size_t symbol_count, first_global;
  bool arm;
  uint64_t *places; /* of the sections */
  bool *slot_filled;
  uint64_t stubs, code_end, slots, data_end, end, alignment;
  char *memory; /* up to `data_end`; the rest is zeros */
  offload_buffer addresses;
  uint32_t address_count;
} linker;

typedef enum part { NOT_LOADED, CODE, DATA, ZEROS } part;

static part part_of(const linker *self, const Elf64_Shdr *section) {
  const char *names = self->object + self->sections[self->header->e_shstrndx].sh_offset;
  if (!(section->sh_flags & SHF_ALLOC) || strcmp(names + section->sh_name, ".eh_frame") == 0)
    return NOT_LOADED;
  return section->sh_type == SHT_NOBITS ? ZEROS : section->sh_flags & SHF_WRITE ? DATA : CODE;
}

static uint64_t take_room(linker *self, uint64_t size, uint64_t alignment) {
  if (alignment > self->alignment) self->alignment = alignment;
  uint64_t place = offload_host_round_up(self->end, alignment ? alignment : 1);
  self->end = place + size;
  return place;
}

static void place_part(linker *self, part wanted) {
  for (size_t i = 0; i < self->header->e_shnum; i++)
    if (part_of(self, &self->sections[i]) == wanted)
      self->places[i] = take_room(self, self->sections[i].sh_size, self->sections[i].sh_addralign);
}

static void lay_out(linker *self) {
  size_t globals = self->symbol_count - self->first_global;
  for (size_t i = 0; i < self->header->e_shnum; i++) self->places[i] = UNPLACED;
  place_part(self, CODE);
  self->stubs = take_room(self, (globals + 1) * STUB_BYTES, STUB_BYTES);
  self->code_end = self->end;
  /* The data starts on a page of its own, and Arm's pages may be large. */
  self->slots = take_room(self, globals * SLOT_BYTES, self->arm ? 65536 : 4096);
  place_part(self, DATA);
  self->data_end = self->end;
  place_part(self, ZEROS);
  self->memory = offload_cc_allocate(self->data_end, 1);
  for (size_t i = 0; i < self->header->e_shnum; i++)
    if (self->places[i] != UNPLACED && self->sections[i].sh_type != SHT_NOBITS)
      memcpy(self->memory + self->places[i], self->object + self->sections[i].sh_offset,
             self->sections[i].sh_size);
}

/* UNPLACED for a function of the C libraries. */
static uint64_t place_of(const linker *self, const Elf64_Sym *symbol) {
  if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= self->header->e_shnum) return UNPLACED;
  return self->places[symbol->st_shndx] + symbol->st_value;
}

/* Has the loader write the symbol's address, plus `addend`, at `place`. */
static void add_address(linker *self, uint64_t place, const Elf64_Sym *symbol, uint64_t addend) {
  uint64_t target = place_of(self, symbol);
  offload_buffer_add_u64(&self->addresses, place);
  offload_buffer_add_string(&self->addresses,
                            target == UNPLACED ? self->names + symbol->st_name : "");
  offload_buffer_add_u64(&self->addresses, (target == UNPLACED ? 0 : target) + addend);
  self->address_count++;
}

static uint64_t slot_of(linker *self, size_t symbol) {
  size_t index = symbol - self->first_global;
  uint64_t slot = self->slots + index * SLOT_BYTES;
  if (!self->slot_filled[index]) add_address(self, slot, &self->symbols[symbol], 0);
  self->slot_filled[index] = true;
  return slot;
}

/* Puts the low `width` bits of `value` at bit `shift` of the 32-bit word at `place`. */
static void set_bits(linker *self, uint64_t place, uint64_t value, unsigned width, unsigned shift) {
  uint32_t word, mask = (uint32_t)(((UINT64_C(1) << width) - 1) << shift);
  memcpy(&word, self->memory + place, sizeof word);
  word = (word & ~mask) | ((uint32_t)(value << shift) & mask);
  memcpy(self->memory + place, &word, sizeof word);
}

static bool fits(uint64_t distance, unsigned bits) {
  return (distance + (UINT64_C(1) << (bits - 1))) >> bits == 0;
}

/* Aims an adrp instruction. */
static bool set_page(linker *self, uint64_t place, uint64_t target) {
  uint64_t pages = (target >> 12) - (place >> 12);
  set_bits(self, place, pages, 2, 29);
  set_bits(self, place, pages >> 2, 19, 5);
  return fits(pages, 21);
}

/* Aims the add, or the access of 2^scale bytes, that follows an adrp. */
static bool set_within_page(linker *self, uint64_t place, uint64_t target, unsigned scale) {
  set_bits(self, place, (target & 0xfff) >> scale, 12, 10);
  return true;
}

static bool set_distance(linker *self, uint64_t place, uint64_t target) {
  set_bits(self, place, target - place, 32, 0);
  return fits(target - place, 32);
}

static uint64_t stub_of(linker *self, size_t symbol) {
  /* adrp x16, slot; ldr x16, [x16, slot]; br x16. And jmp *slot(%rip). */
  static const uint32_t arm[] = {0x90000010, 0xf9400210, 0xd61f0200};
  static const unsigned char x86[] = {0xff, 0x25};
  uint64_t stub = self->stubs + (symbol - self->first_global) * STUB_BYTES;
  uint64_t slot = slot_of(self, symbol);
  if (self->arm) {
    memcpy(self->memory + stub, arm, sizeof arm);
    set_page(self, stub, slot);
    set_within_page(self, stub + sizeof *arm, slot, 3);
  } else {
    memcpy(self->memory + stub, x86, sizeof x86);
    set_distance(self, stub + sizeof x86, slot - sizeof(int32_t));
  }
  return stub;
}

/* False if the relocation is of another type, or its target is out of reach. The two
 * processors' types have different numbers. */
static bool relocate(linker *self, uint64_t place, const Elf64_Rela *relocation) {
  size_t symbol = ELF64_R_SYM(relocation->r_info);
  uint32_t type = ELF64_R_TYPE(relocation->r_info);
  uint64_t addend = (uint64_t)relocation->r_addend, target = place_of(self, &self->symbols[symbol]);
  if (type == R_X86_64_64 || type == R_AARCH64_ABS64) {
    add_address(self, place, &self->symbols[symbol], addend);
    return place >= self->slots;
  }
  bool through_slot = type == R_X86_64_GOTPCREL || type == R_X86_64_GOTPCRELX ||
                      type == R_X86_64_REX_GOTPCRELX || type == R_AARCH64_ADR_GOT_PAGE ||
                      type == R_AARCH64_LD64_GOT_LO12_NC;
  if (through_slot || target == UNPLACED) {
    if (symbol < self->first_global) return false;
    target = through_slot ? slot_of(self, symbol) : stub_of(self, symbol);
  }
  target += addend;
  switch (type) {
  case R_X86_64_PC32:
  case R_X86_64_PLT32:
  case R_X86_64_GOTPCREL:
  case R_X86_64_GOTPCRELX:
  case R_X86_64_REX_GOTPCRELX:
  case R_AARCH64_PREL32: return set_distance(self, place, target);
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26:
    set_bits(self, place, (target - place) >> 2, 26, 0);
    return fits(target - place, 28);
  case R_AARCH64_ADR_PREL_PG_HI21:
  case R_AARCH64_ADR_GOT_PAGE: return set_page(self, place, target);
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC: return set_within_page(self, place, target, 0);
  case R_AARCH64_LDST16_ABS_LO12_NC: return set_within_page(self, place, target, 1);
  case R_AARCH64_LDST32_ABS_LO12_NC: return set_within_page(self, place, target, 2);
  case R_AARCH64_LDST64_ABS_LO12_NC:
  case R_AARCH64_LD64_GOT_LO12_NC: return set_within_page(self, place, target, 3);
  case R_AARCH64_LDST128_ABS_LO12_NC: return set_within_page(self, place, target, 4);
  default: return false;
  }
}

static offload_status relocate_section(linker *self, const char *name, const Elf64_Shdr *section) {
  const Elf64_Rela *relocations = (const Elf64_Rela *)(self->object + section->sh_offset);
  for (size_t i = 0; i < section->sh_size / sizeof *relocations; i++)
    if (!relocate(self, self->places[section->sh_info] + relocations[i].r_offset, &relocations[i]))
      return offload_fail(OFFLOAD_COMPILE_FAILED,
                          "%s: cannot link it (relocation type %u); a program's code and "
                          "variables must fit in 2 GiB",
                          name, (unsigned)ELF64_R_TYPE(relocations[i].r_info));
  return OFFLOAD_OK;
}

static void write_exports(const linker *self, offload_buffer *exports) {
  for (size_t i = self->first_global; i < self->symbol_count; i++) {
    if (place_of(self, &self->symbols[i]) == UNPLACED) continue;
    offload_buffer_add_string(exports, self->names + self->symbols[i].st_name);
    offload_buffer_add_u64(exports, place_of(self, &self->symbols[i]));
  }
}

offload_status offload_cpu_link(const char *name, const char *object, offload_buffer *linked) {
  linker self = {.object = object, .header = (const Elf64_Ehdr *)object};
  self.sections = (const Elf64_Shdr *)(object + self.header->e_shoff);
  self.arm = self.header->e_machine == EM_AARCH64;
  const Elf64_Shdr *table = self.sections;
  while (table->sh_type != SHT_SYMTAB) table++;
  self.symbols = (const Elf64_Sym *)(object + table->sh_offset);
  self.symbol_count = table->sh_size / sizeof *self.symbols;
  self.first_global = table->sh_info;
  self.names = object + self.sections[table->sh_link].sh_offset;
  self.places = offload_cc_allocate(self.header->e_shnum, sizeof *self.places);
  self.slot_filled = offload_cc_allocate(self.symbol_count, sizeof *self.slot_filled);
  lay_out(&self);
  offload_status status = OFFLOAD_OK;
  for (size_t i = 0; i < self.header->e_shnum && status == OFFLOAD_OK; i++)
    if (self.sections[i].sh_type == SHT_RELA && self.places[self.sections[i].sh_info] != UNPLACED)
      status = relocate_section(&self, name, &self.sections[i]);
  offload_buffer exports = {0};
  write_exports(&self, &exports);
  offload_buffer_add_u64(linked, self.end);
  offload_buffer_add_u64(linked, self.alignment);
  offload_buffer_add_block(linked, self.memory, self.code_end);
  offload_buffer_add_u64(linked, self.slots);
  offload_buffer_add_block(linked, self.memory + self.slots, self.data_end - self.slots);
  offload_buffer_add_block(linked, exports.bytes, exports.size);
  offload_buffer_add_u32(linked, self.address_count);
  offload_buffer_add(linked, self.addresses.bytes, self.addresses.size);
  linked->failed |= exports.failed || self.addresses.failed;
  offload_buffer_free(&exports);
  offload_buffer_free(&self.addresses);
  free(self.memory);
  free(self.places);
  free(self.slot_filled);
  return status == OFFLOAD_OK ? offload_buffer_status(linked) : status;
}
