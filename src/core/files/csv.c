#include "core/files/csv.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/files/numeral.h"
#include "core/memory/leftovers.h"
#include "core/memory/staging.h"

enum { PIECE = 1 << 20, SHOWN_BYTES = 40 };

static offload_status next_row(offload_rows *rows, const offload_csv *csv) {
  do OFFLOAD_TRY(offload_rows_next(rows));
  while (rows->cells.count && rows->number < csv->first_row);
  return OFFLOAD_OK;
}

static offload_cell cell_at(const offload_rows *rows, size_t column) {
  return column < rows->cells.count ? rows->cells.items[column] : (offload_cell){.text = ""};
}

/* The cell is shown short, and with nothing that a terminal would obey. */
static offload_status refuse_cell(const offload_rows *rows, size_t column, const char *problem) {
  offload_cell cell = cell_at(rows, column);
  char shown[SHOWN_BYTES + 1] = {0};
  size_t size = cell.size < SHOWN_BYTES ? cell.size : SHOWN_BYTES;
  while (size && size < cell.size && (cell.text[size] & 0xC0) == 0x80) size--;
  for (size_t i = 0; i < size; i++)
    shown[i] = (char)((unsigned char)cell.text[i] < ' ' ? ' ' : cell.text[i]);
  return offload_fail(OFFLOAD_INVALID, "row %" PRIu64 ", column %zu ('%s%s'): %s", rows->number,
                      column + 1, shown, size < cell.size ? "..." : "", problem);
}

/* ---- The first pass ---- */

static bool has_mark(offload_cell cell) {
  for (uint32_t i = 0; i < cell.size; i++)
    if (cell.text[i] == '.' || cell.text[i] == ',') return true;
  return false;
}

/* The decimal mark that the cell proves, or 0. "1,234" proves neither. */
static char proved_decimal(offload_cell cell) {
  if (!has_mark(cell)) return 0;
  offload_numeral numeral;
  bool point = offload_read_numeral(cell.text, cell.size, '.', &numeral);
  if (point == offload_read_numeral(cell.text, cell.size, ',', &numeral)) return 0;
  return point ? '.' : ',';
}

static offload_status measure_row(const offload_rows *rows, offload_csv *csv) {
  size_t first = 0, end = rows->cells.count;
  while (end && !rows->cells.items[end - 1].size) end--;
  while (first < end && !rows->cells.items[first].size) first++;
  if (rows->cells.count == 1) end = 1;
  if (end > csv->width) {
    char problem[80];
    snprintf(problem, sizeof problem, "it is past the table's last column, %zu", csv->width);
    return refuse_cell(rows, end - 1, problem);
  }
  if (first < csv->first_used) csv->first_used = first;
  if (end > csv->end_used) csv->end_used = end;
  csv->height++;
  return OFFLOAD_OK;
}

offload_status offload_csv_survey(offload_rows *rows, offload_csv *csv) {
  csv->height = csv->end_used = 0;
  csv->first_used = csv->width;
  /* The columns that are not loaded have a say only if the others prove nothing. */
  char elsewhere = 0;
  for (;;) {
    OFFLOAD_TRY(next_row(rows, csv));
    if (!rows->cells.count) break;
    OFFLOAD_TRY(measure_row(rows, csv));
    for (size_t i = 0; !csv->decimal && i < csv->column_count; i++)
      csv->decimal = proved_decimal(cell_at(rows, csv->columns[i]));
    for (size_t i = 0; !csv->decimal && !elsewhere && i < rows->cells.count; i++)
      elsewhere = proved_decimal(rows->cells.items[i]);
    if (!csv->columns && !csv->decimal) csv->decimal = elsewhere;
  }
  /* Between semicolons, a point in such a column may be a date's, as in "31.12". */
  if (!csv->decimal && !(elsewhere == '.' && rows->separator == ';')) csv->decimal = elsewhere;
  return OFFLOAD_OK;
}

/* ---- The second pass ---- */

/* Only semicolons cast doubt on a point, as those who write them put points between thousands. */
static bool is_in_doubt(const offload_rows *rows, offload_cell cell) {
  return memchr(cell.text, ',', cell.size) || (rows->separator == ';' && has_mark(cell));
}

static offload_status load_cell(const offload_rows *rows, size_t column, char decimal,
                                offload_type type, void *to) {
  if (column >= rows->cells.count)
    return offload_fail(OFFLOAD_INVALID, "row %" PRIu64 ", column %zu: the row ends before it",
                        rows->number, column + 1);
  offload_cell cell = rows->cells.items[column];
  offload_numeral numeral = {.real = NAN};
  if (cell.size &&
      !offload_read_numeral(cell.text, cell.size, decimal == ',' ? ',' : '.', &numeral)) {
    const char *problem = "it is not a number (the option `columns` loads just the columns that "
                          "it lists)";
    if (proved_decimal(cell))
      problem = decimal == ',' ? "it has a decimal point, but the table has decimal commas"
                               : "it has a decimal comma, but the table has decimal points";
    return refuse_cell(rows, column, problem);
  }
  if (!decimal && is_in_doubt(rows, cell))
    return refuse_cell(rows, column,
                       "its mark may stand before decimals or between thousands; give the option "
                       "decimal = \".\" or decimal = \",\"");
  if (offload_store_numeral(type, numeral, to) == OFFLOAD_OK) return OFFLOAD_OK;
  return refuse_cell(rows, column,
                     cell.size ? offload_error_message() : "only a float type can be empty");
}

static offload_status load_rows(offload_rows *rows, const offload_csv *csv,
                                const offload_array *array, char *buffer) {
  size_t size = offload_type_size(array->type);
  offload_span piece = {&array->block->memory, array->offset, 0};
  for (uint64_t row = 0; row < csv->height; row++) {
    OFFLOAD_TRY(next_row(rows, csv));
    if (!rows->cells.count)
      return offload_fail(OFFLOAD_INVALID, "it changed while it was being read");
    for (size_t i = 0; i < csv->column_count; i++) {
      OFFLOAD_TRY(load_cell(rows, csv->columns[i], csv->decimal, array->type, buffer + piece.size));
      piece.size += size;
      if (piece.size < PIECE) continue;
      OFFLOAD_TRY(offload_upload(piece, buffer));
      piece.offset += piece.size;
      piece.size = 0;
    }
  }
  return piece.size ? offload_upload(piece, buffer) : OFFLOAD_OK;
}

offload_status offload_csv_load(offload_rows *rows, const offload_csv *csv,
                                const offload_array *array) {
  if (!array->contiguous || array->size != csv->height * csv->column_count)
    return offload_fail(OFFLOAD_INVALID, "the array does not fit the table");
  char *buffer = malloc(PIECE);
  if (!buffer) return offload_out_of_memory();
  offload_will_overwrite(offload_array_span(array));
  offload_status status = load_rows(rows, csv, array, buffer);
  free(buffer);
  return status;
}

/* ---- Writing ---- */

offload_status offload_csv_write(offload_sink *sink, offload_type type, const void *elements,
                                 size_t count, size_t width, char separator) {
  offload_buffer text = {0};
  for (size_t i = 0; i < count; i++) {
    offload_number number =
        offload_load_number(type, (const char *)elements + i * offload_type_size(type));
    char after = (char)((i + 1) % width ? separator : '\n');
    if (number.kind == OFFLOAD_REAL)
      offload_buffer_print(&text, "%s%c",
                           isnan(number.real) ? "nan" : offload_number_text(number).text, after);
    else
      offload_buffer_print(&text, type == OFFLOAD_U64 ? "%" PRIu64 "%c" : "%" PRId64 "%c",
                           number.integer, after);
  }
  offload_status status = offload_buffer_status(&text);
  if (status == OFFLOAD_OK) status = offload_sink_write(sink, text.bytes, text.size);
  offload_buffer_free(&text);
  return status;
}
