/* Between the rows of a CSV file and the elements of an array. The Lua layer finds the separator
 * and the header. Loading takes two passes, so that it needs no memory but the array's. */
#ifndef OFFLOAD_CORE_FILES_CSV_H
#define OFFLOAD_CORE_FILES_CSV_H

#include "core/files/rows.h"

typedef struct offload_csv {
  uint64_t first_row;    /* of the numbers */
  size_t width;          /* the cells that a row has, but for empty ones at its end */
  const size_t *columns; /* those to load, from 0; NULL for all */
  size_t column_count;
  char decimal;                /* '.' or ',', or 0 while that is not known */
  uint64_t height;             /* the rows of numbers */
  size_t first_used, end_used; /* the columns outside these are empty in every row */
} offload_csv;

/* Checks the rows' lengths, and fills in the last three fields. Fills in `decimal` too if some
 * number can be read in only one way. */
offload_status offload_csv_survey(offload_rows *rows, offload_csv *csv);

/* Fills a contiguous array of `height` by `column_count` elements. */
offload_status offload_csv_load(offload_rows *rows, const offload_csv *csv,
                                const offload_array *array);

/* Writes elements in rows of `width`, each with the digits to read back exactly as a double or a
 * 64-bit integer. */
offload_status offload_csv_write(offload_sink *sink, offload_type type, const void *elements,
                                 size_t count, size_t width, char separator);

#endif
