#include "plugins/cuda/image.h"

#include <elf.h>
#include <string.h>

typedef struct fatbin_header {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t body_size;
} fatbin_header;

static bool starts_with(const char *text, const char *end, const char *prefix) {
  size_t length = strlen(prefix);
  return (size_t)(end - text) >= length && memcmp(text, prefix, length) == 0;
}

static const char *skip_past(const char *text, const char *end, const char *closer) {
  const char *found = memmem(text, (size_t)(end - text), closer, strlen(closer));
  return found ? found + strlen(closer) : end;
}

const char *offload_cuda_ptx_text(const void *bytes, size_t size) {
  const char *start = bytes, *end = start + size;
  if (starts_with(start, end, "\xEF\xBB\xBF")) start += 3;
  for (const char *at = start; at < end;) {
    if (starts_with(at, end, "//"))
      at = skip_past(at, end, "\n");
    else if (starts_with(at, end, "/*"))
      at = skip_past(at + 2, end, "*/");
    else if (*at && strchr(" \t\r\n", *at))
      at++;
    else
      return starts_with(at, end, ".version") ? start : NULL;
  }
  return NULL;
}

static bool is_fatbin(const char *bytes, size_t size) {
  return starts_with(bytes, bytes + size, "\x50\xED\x55\xBA");
}

static bool is_cubin(const char *bytes, size_t size) {
  Elf64_Ehdr header;
  if (size < sizeof header || !starts_with(bytes, bytes + size, ELFMAG)) return false;
  memcpy(&header, bytes, sizeof header);
  return header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == EM_CUDA;
}

bool offload_cuda_recognise(const void *bytes, size_t size) {
  return is_cubin(bytes, size) || is_fatbin(bytes, size) || offload_cuda_ptx_text(bytes, size);
}

static bool inside(uint64_t offset, uint64_t length, size_t size) {
  return offset <= size && length <= size - offset;
}

static bool whole_cubin(const char *bytes, size_t size) {
  Elf64_Ehdr header;
  memcpy(&header, bytes, sizeof header);
  if (header.e_shentsize != sizeof(Elf64_Shdr) || header.e_shstrndx >= header.e_shnum ||
      !inside(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), size) ||
      !inside(header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr), size))
    return false;
  for (size_t i = 0; i < header.e_shnum; i++) {
    Elf64_Shdr section;
    memcpy(&section, bytes + header.e_shoff + i * sizeof section, sizeof section);
    /* Some of NVIDIA's own section types describe device memory, and have no bytes in the file. */
    bool stored = section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC;
    if (!inside(section.sh_offset, stored ? section.sh_size : 0, size)) return false;
  }
  return true;
}

static bool whole_fatbin(const char *bytes, size_t size) {
  fatbin_header header;
  if (size < sizeof header) return false;
  memcpy(&header, bytes, sizeof header);
  return inside(header.header_size, header.body_size, size);
}

offload_status offload_cuda_check_binary(const void *bytes, size_t size) {
  bool cubin = is_cubin(bytes, size);
  if (!cubin && !is_fatbin(bytes, size))
    return offload_fail(OFFLOAD_INVALID, "this is not PTX, a cubin or a fat binary");
  if (cubin ? whole_cubin(bytes, size) : whole_fatbin(bytes, size)) return OFFLOAD_OK;
  return offload_fail(OFFLOAD_INVALID, "the %s is truncated or damaged",
                      cubin ? "cubin" : "fat binary");
}
