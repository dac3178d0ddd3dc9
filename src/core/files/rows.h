/* Splitting a CSV file into rows of cells, as it streams past. */
#ifndef OFFLOAD_CORE_FILES_ROWS_H
#define OFFLOAD_CORE_FILES_ROWS_H

#include <iconv.h>

#include "base/buffer.h"
#include "base/list.h"
#include "core/files/stream.h"

#define OFFLOAD_MAX_ROW_BYTES (16 << 20)

/* The text has no spaces around it. In a quoted cell, quotes are still doubled. */
typedef struct offload_cell {
  const char *text;
  uint32_t size;
  bool quoted;
} offload_cell;

typedef struct offload_rows {
  offload_object object;
  OFFLOAD_LIST(offload_cell) cells; /* of the current row; none after the last row */
  uint64_t number;                  /* of that row, from 1, as a spreadsheet counts */

  offload_source *source;
  offload_runtime *runtime;
  char separator;
  iconv_t decoder; /* NULL unless the file is UTF-16 */
  offload_buffer undecoded, text;
  size_t used; /* of `text` */
} offload_rows;

/* Starts before the file's first row. A space as the separator stands for any run of spaces.
 * Nothing else may read the source until the rows are done with. */
offload_status offload_rows_open(offload_source *source, offload_runtime *runtime, char separator,
                                 offload_rows **rows);

/* Goes to the next row that is not empty. The cells of the last one are then no longer valid. */
offload_status offload_rows_next(offload_rows *rows);

#endif
