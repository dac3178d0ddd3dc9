/* The names that users know Lua kernels by, such as "heat.lua:12".
 *
 * A compiled kernel's name must be an identifier. A Lua kernel's is a mark and then its label, in
 * which every byte but a letter or a digit is "_" and two hexadecimal digits. Messages hold users'
 * paths too, so the mark is one that no path has by chance. */
#ifndef OFFLOAD_BASE_LABEL_H
#define OFFLOAD_BASE_LABEL_H

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Replaces each such name in the text by its label, which is shorter. Returns the text. */
static inline char *offload_show_labels(char *text) {
  static const char mark[] = "offload__lua__";
  for (char *to = text; (to = strstr(to, mark));) {
    const unsigned char *from = (const unsigned char *)to + strlen(mark);
    while (isalnum(*from) || (*from == '_' && isxdigit(from[1]) && isxdigit(from[2]))) {
      char byte = (char)*from++;
      if (byte == '_') {
        byte = (char)strtol((char[]){(char)from[0], (char)from[1], 0}, NULL, 16);
        from += 2;
      }
      *to++ = byte;
    }
    memmove(to, from, strlen((const char *)from) + 1);
  }
  return text;
}

/* Writes the label of a kernel with this name, which for most is the name, and returns it. */
static inline char *offload_label(const char *name, char *label, size_t size) {
  snprintf(label, size, "%s", name);
  return offload_show_labels(label);
}

#endif
