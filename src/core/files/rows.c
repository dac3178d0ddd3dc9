#include "core/files/rows.h"

#include <errno.h>
#include <inttypes.h>

enum { PIECE = 256 << 10 };

static offload_status add_piece(offload_rows *rows, offload_buffer *buffer, size_t size) {
  if (size > offload_source_left(rows->source)) size = offload_source_left(rows->source);
  char *to = offload_buffer_reserve(buffer, size + 1);
  if (!to) return offload_out_of_memory();
  OFFLOAD_TRY(offload_source_read(rows->source, to, size));
  buffer->size += size;
  return OFFLOAD_OK;
}

static void drop_front(offload_buffer *buffer, size_t size) {
  buffer->size -= size;
  if (size) memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

static offload_status add_decoded(offload_rows *rows, size_t size) {
  OFFLOAD_TRY(add_piece(rows, &rows->undecoded, size));
  size_t left = rows->undecoded.size, room = left / 2 * 3;
  char *from = rows->undecoded.bytes, *to = offload_buffer_reserve(&rows->text, room + 1);
  if (!to) return offload_out_of_memory();
  if (iconv(rows->decoder, &from, &left, &to, &room) == (size_t)-1 &&
      (errno != EINVAL || !offload_source_left(rows->source)))
    return offload_fail(OFFLOAD_INVALID, "its UTF-16 text is damaged");
  rows->text.size = (size_t)(to - rows->text.bytes);
  drop_front(&rows->undecoded, rows->undecoded.size - left);
  return OFFLOAD_OK;
}

/* The text is followed by a line end, which stops every scan. */
static offload_status refill(offload_rows *rows) {
  drop_front(&rows->text, rows->used);
  rows->used = 0;
  if (rows->text.size > OFFLOAD_MAX_ROW_BYTES)
    return offload_fail(OFFLOAD_INVALID,
                        "row %" PRIu64 " is above the limit of %d bytes, or has an unclosed quote",
                        rows->number + 1, OFFLOAD_MAX_ROW_BYTES);
  OFFLOAD_TRY(offload_runtime_check_interrupt(rows->runtime));
  size_t size = PIECE + rows->text.size;
  OFFLOAD_TRY(rows->decoder ? add_decoded(rows, size) : add_piece(rows, &rows->text, size));
  rows->text.bytes[rows->text.size] = '\n';
  return OFFLOAD_OK;
}

static offload_status begin(offload_rows *rows) {
  offload_source *source = rows->source;
  char mark[3] = {0};
  OFFLOAD_TRY(offload_source_seek(source, 0, NULL));
  uint64_t size = offload_source_left(source);
  OFFLOAD_TRY(offload_source_read(source, mark, size < sizeof mark ? size : sizeof mark));
  if (memcmp(mark, "\xFF\xFE", 2) == 0 || memcmp(mark, "\xFE\xFF", 2) == 0) {
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)decoder == -1) return offload_fail_errno("cannot decode UTF-16");
    rows->decoder = decoder;
  }
  OFFLOAD_TRY(offload_source_seek(source, memcmp(mark, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0, NULL));
  return refill(rows);
}

static void destroy(void *object) {
  offload_rows *rows = object;
  if (rows->decoder) iconv_close(rows->decoder);
  offload_buffer_free(&rows->undecoded);
  offload_buffer_free(&rows->text);
  free(rows->cells.items);
  offload_release(rows->source);
  free(rows);
}

offload_status offload_rows_open(offload_source *source, offload_runtime *runtime, char separator,
                                 offload_rows **rows) {
  offload_rows *made = offload_new(sizeof *made, destroy);
  if (!made) return OFFLOAD_NO_MEMORY;
  made->source = offload_retain(source);
  made->runtime = runtime;
  made->separator = separator;
  offload_status status = begin(made);
  if (status == OFFLOAD_OK)
    *rows = made;
  else
    offload_release(made);
  return status;
}

/* DOS ended a file with Ctrl-Z. */
static inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\x1A'; }

static inline bool ends_line(char c) { return c == '\n' || c == '\r'; }

static inline offload_cell trimmed(const char *first, const char *end, bool quoted) {
  for (;;) {
    if (first < end && is_blank(*first))
      first++;
    else if (first < end && is_blank(end[-1]))
      end--;
    else if (end - first > 1 && memcmp(first, "\u00A0", 2) == 0)
      first += 2;
    else if (end - first > 1 && memcmp(end - 2, "\u00A0", 2) == 0)
      end -= 2;
    else
      return (offload_cell){first, (uint32_t)(end - first), quoted};
  }
}

static const char *closing_quote(const char *next, const char *end) {
  while ((next = memchr(next, '"', (size_t)(end - next))) && next[1] == '"') next += 2;
  return next;
}

/* Returns the separator or line end after the cell, or NULL if its quote is not closed. */
static inline const char *read_cell(const char *next, const char *end, char separator,
                                    offload_cell *cell) {
  while (*next == ' ') next++;
  const char *first = next, *quote = NULL;
  if (*next == '"' && !(next = quote = closing_quote(next + 1, end))) return NULL;
  while (*next != separator && !ends_line(*next)) next++;
  *cell = trimmed(first, next, false);
  if (quote && quote == cell->text + cell->size - 1) *cell = trimmed(first + 1, quote, true);
  return next;
}

/* Splits the next row, unless the text so far may not hold all of it. */
static offload_status split_row(offload_rows *rows, bool *whole) {
  const char *next = rows->text.bytes + rows->used, *end = rows->text.bytes + rows->text.size;
  bool more = offload_source_left(rows->source), empty = true;
  rows->cells.count = 0;
  do {
    offload_cell cell;
    next = read_cell(next, end, rows->separator, &cell);
    *whole = !more || (next && end - next > 1);
    if (!*whole) return OFFLOAD_OK;
    if (!next)
      return offload_fail(OFFLOAD_INVALID, "row %" PRIu64 ", column %zu: its quote is never closed",
                          rows->number + 1, rows->cells.count + 1);
    OFFLOAD_TRY(OFFLOAD_APPEND(&rows->cells, cell));
    empty &= !cell.size;
  } while (!ends_line(*next++));
  if (next < end && next[-1] == '\r' && *next == '\n') next++;
  rows->used = (size_t)((next < end ? next : end) - rows->text.bytes);
  rows->number++;
  /* A lone "" is how a missing value is written in a table of one column. */
  if (empty && !(rows->cells.count == 1 && rows->cells.items[0].quoted)) rows->cells.count = 0;
  return OFFLOAD_OK;
}

offload_status offload_rows_next(offload_rows *rows) {
  while (rows->used < rows->text.size || offload_source_left(rows->source)) {
    bool whole;
    OFFLOAD_TRY(split_row(rows, &whole));
    if (whole && rows->cells.count) return OFFLOAD_OK;
    if (!whole) OFFLOAD_TRY(refill(rows));
  }
  rows->cells.count = 0;
  return OFFLOAD_OK;
}
