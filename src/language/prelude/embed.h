/* Putting a file into the program. The object must depend on it in a build.mk. */
#ifndef OFFLOAD_LANGUAGE_PRELUDE_EMBED_H
#define OFFLOAD_LANGUAGE_PRELUDE_EMBED_H

/* Defines `name` and `name`_end around the file's bytes. A NUL follows them. */
#define OFFLOAD_EMBED(name, path)                                                                  \
  __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path "\"\n" #name             \
          "_end:\n.byte 0\n.popsection");                                                          \
  extern const char __attribute__((visibility("hidden"))) (name)[], name##_end[]

#endif
