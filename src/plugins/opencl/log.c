#include "plugins/opencl/log.h"

#include <stdlib.h>
#include <string.h>

/* The name is as it stands between a #line's quotes. */
typedef struct position {
  const char *name;
  int name_length;
  unsigned long line;
} position;

static const char *next_line(const char *text) {
  text += strcspn(text, "\n");
  return *text ? text + 1 : text;
}

/* What follows `start` and any blanks, or NULL if the text does not begin with it. */
static const char *after(const char *text, const char *start) {
  size_t length = strlen(start);
  if (!text || strncmp(text, start, length) != 0) return NULL;
  return text + length + strspn(text + length, " \t");
}

/* Moves to the line after `line`, which may be a #line. */
static void advance(position *at, const char *line) {
  const char *number = after(after(after(line, ""), "#"), "line");
  at->line++;
  if (!number || *number < '0' || *number > '9') return;
  char *rest = NULL;
  at->line = strtoul(number, &rest, 10);
  const char *quote = after(rest, "");
  if (*quote != '"') return;
  at->name = quote + 1;
  at->name_length = (int)strcspn(at->name, "\"\n");
}

static position locate(const char *text, unsigned long physical_line) {
  position at = {"source", (int)strlen("source"), 1};
  for (; physical_line > 1 && *text; physical_line--, text = next_line(text)) advance(&at, text);
  return at;
}

void offload_cl_translate_log(const char *log, const char *text, offload_buffer *message) {
  for (const char *line = log; *line && message->size < OFFLOAD_MESSAGE_BYTES;) {
    const char *end = next_line(line);
    /* NVIDIA's compiler and Oclgrind's ignore #line, and count all lines under these names. */
    const char *number = after(line, "<kernel>:");
    if (!number && !strstr(text, "\"input.cl\"")) number = after(line, "input.cl:");
    if (number && *number >= '1' && *number <= '9') {
      char *rest = NULL;
      position at = locate(text, strtoul(number, &rest, 10));
      offload_buffer_print(message, "%.*s:%lu", at.name_length, at.name, at.line);
      line = rest;
    }
    offload_buffer_add(message, line, (size_t)(end - line));
    line = end;
  }
}
