#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "base/system.h"
#include "core/files/picture.h"

// clang-format off
#define CALLS(X) \
  X(std_error) X(CreateDecompress) X(CreateCompress) X(destroy) X(mem_src) X(save_markers) \
  X(read_header) X(start_decompress) X(read_scanlines) X(set_defaults) X(set_quality) \
  X(start_compress) X(write_scanlines) X(finish_compress)
// clang-format on
#define MEMBER(name) __typeof__(jpeg_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define SYMBOL(name) {"jpeg_" #name, offsetof(codec, name), false},

/* The library's structs differ with its version, so only that of the header will do. */
#define LIBRARY                                                                                    \
  (JPEG_LIB_VERSION >= 80   ? "libjpeg.so.8"                                                       \
   : JPEG_LIB_VERSION >= 70 ? "libjpeg.so.7"                                                       \
                            : "libjpeg.so.62")

/* Each scan of a progressive file passes over the whole picture. Encoders write about ten. */
enum { MOST_SCANS = 100 };

typedef struct codec {
  union {
    struct jpeg_common_struct common;
    struct jpeg_decompress_struct reader;
    struct jpeg_compress_struct writer;
  };
  CALLS(MEMBER)
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  struct jpeg_destination_mgr destination;
  jmp_buf failed;
  offload_buffer *output;
  unsigned char piece[16384];
} codec;

static void on_error(j_common_ptr common) {
  char message[JMSG_LENGTH_MAX] = "it is truncated";
  if (common->err->msg_code != JWRN_JPEG_EOF) common->err->format_message(common, message);
  offload_fail(OFFLOAD_INVALID, "%s", message);
  longjmp(((codec *)common)->failed, 1);
}

/* After these warnings the library would make pixels up. Cameras cause the others. */
static void on_message(j_common_ptr common, int level) {
  int code = common->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC ||
                    code == JWRN_HUFF_BAD_CODE))
    on_error(common);
}

static void on_progress(j_common_ptr common) {
  codec *c = (codec *)common;
  if (c->reader.input_scan_number <= MOST_SCANS) return;
  offload_fail(OFFLOAD_INVALID, "it is above the limit of %d scans", MOST_SCANS);
  longjmp(c->failed, 1);
}

static offload_status load(codec *c) {
  static const offload_symbol symbols[] = {CALLS(SYMBOL)};
  offload_status status = offload_load_library((const char *const[]){LIBRARY, NULL}, symbols,
                                               OFFLOAD_LENGTH(symbols), c, NULL);
  if (status != OFFLOAD_OK)
    return offload_fail(status, "JPEG files need libjpeg-turbo: %s", offload_error_message());
  c->common.err = c->std_error(&c->errors);
  c->errors.error_exit = on_error;
  c->errors.emit_message = on_message;
  return OFFLOAD_OK;
}

/* ---- Reading ---- */

/* Exif data is a TIFF file, whose first letter gives the byte order. Past its end are zeros. */
static uint32_t exif_number(jpeg_saved_marker_ptr marker, uint64_t offset, uint32_t size) {
  const unsigned char *tiff = marker->data + sizeof "Exif\0";
  uint32_t number = 0;
  for (uint32_t i = 0; i < size && sizeof "Exif\0" + offset + size <= marker->data_length; i++)
    number = number << 8 | tiff[offset + (tiff[0] == 'M' ? i : size - 1 - i)];
  return number;
}

typedef struct turn {
  bool mirrors_x, mirrors_y, transposes; /* applied in this order */
} turn;

static turn read_turn(jpeg_saved_marker_ptr marker) {
  enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12 };
  static const turn turns[] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0},
                               {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
  for (; marker; marker = marker->next) {
    if (marker->data_length < sizeof "Exif" || memcmp(marker->data, "Exif", sizeof "Exif") != 0)
      continue;
    uint64_t directory = exif_number(marker, 4, 4);
    for (uint64_t i = 0; i < exif_number(marker, directory, 2); i++) {
      uint64_t entry = directory + 2 + i * ENTRY_BYTES;
      uint32_t index = exif_number(marker, entry + 8, 2) - 1;
      if (exif_number(marker, entry, 2) == ORIENTATION_TAG && index < OFFLOAD_LENGTH(turns))
        return turns[index];
    }
    break;
  }
  return turns[0];
}

static void place_row(const struct jpeg_decompress_struct *reader, const unsigned char *row,
                      turn how, const offload_picture *picture, unsigned char *pixels) {
  size_t width = reader->output_width, height = reader->output_height;
  size_t y = how.mirrors_y ? height - reader->output_scanline : reader->output_scanline - 1;
  for (size_t i = 0; i < width; i++, row += reader->output_components) {
    size_t x = how.mirrors_x ? width - 1 - i : i;
    unsigned char *to =
        pixels + (how.transposes ? x * height + y : y * width + x) * picture->channels;
    /* CMYK is stored inverted, so a colour is its sample times that of black. */
    unsigned scale = reader->output_components == 4 ? row[3] : 255;
    for (uint32_t k = 0; k < picture->channels; k++)
      to[k] = (unsigned char)((row[k] * scale + 127) / 255);
  }
}

static offload_status decode(codec *c, const unsigned char *bytes, size_t size,
                             offload_picture *picture, unsigned char *pixels) {
  if (setjmp(c->failed)) return OFFLOAD_INVALID;
  struct jpeg_decompress_struct *reader = &c->reader;
  c->CreateDecompress(reader, JPEG_LIB_VERSION, sizeof *reader);
  c->progress.progress_monitor = on_progress;
  reader->progress = &c->progress;
  c->mem_src(reader, bytes, size);
  c->save_markers(reader, JPEG_APP0 + 1, UINT16_MAX);
  c->read_header(reader, TRUE);
  /* A block of 64 pixels takes a bit at least, so a false size is refused before it is allocated.
   */
  if ((uint64_t)reader->image_width * reader->image_height / 64 / 8 > size)
    return offload_fail(OFFLOAD_INVALID, "it is truncated");
  if (reader->out_color_space == JCS_UNKNOWN)
    return offload_fail(OFFLOAD_INVALID, "its colours are not grey, RGB or CMYK");
  turn how = read_turn(reader->marker_list);
  offload_picture expected = *picture;
  *picture =
      (offload_picture){.width = how.transposes ? reader->image_height : reader->image_width,
                        .height = how.transposes ? reader->image_width : reader->image_height,
                        .channels = reader->num_components == 1 ? 1 : 3,
                        .depth = 1};
  if (!pixels) return OFFLOAD_OK;
  if (memcmp(picture, &expected, sizeof expected) != 0)
    return offload_fail(OFFLOAD_INVALID, "it changed while it was being read");
  c->start_decompress(reader);
  JSAMPARRAY rows = reader->mem->alloc_sarray(&c->common, JPOOL_IMAGE, reader->output_width * 4, 1);
  while (reader->output_scanline < reader->output_height) {
    c->read_scanlines(reader, rows, 1);
    place_row(reader, rows[0], how, picture, pixels);
  }
  return OFFLOAD_OK;
}

offload_status offload_jpeg_decode(offload_source *source, offload_picture *picture, void *pixels) {
  OFFLOAD_TRY(offload_source_seek(source, 0, NULL));
  codec c = {0};
  OFFLOAD_TRY(load(&c));
  size_t size = offload_source_left(source);
  unsigned char *bytes = malloc(size + 1);
  if (!bytes) return offload_out_of_memory();
  offload_status status = offload_source_read(source, bytes, size);
  if (status == OFFLOAD_OK) status = decode(&c, bytes, size, picture, pixels);
  c.destroy(&c.common);
  free(bytes);
  return status;
}

/* ---- Writing ---- */

static void begin_piece(j_compress_ptr writer) {
  codec *c = (codec *)writer;
  c->destination.next_output_byte = c->piece;
  c->destination.free_in_buffer = sizeof c->piece;
}

static boolean add_full_piece(j_compress_ptr writer) {
  codec *c = (codec *)writer;
  offload_buffer_add(c->output, c->piece, sizeof c->piece);
  begin_piece(writer);
  return TRUE;
}

static void add_last_piece(j_compress_ptr writer) {
  codec *c = (codec *)writer;
  offload_buffer_add(c->output, c->piece, sizeof c->piece - c->destination.free_in_buffer);
}

static offload_status encode(codec *c, const offload_picture *picture, const unsigned char *pixels,
                             int quality) {
  if (setjmp(c->failed)) return OFFLOAD_INVALID;
  struct jpeg_compress_struct *writer = &c->writer;
  c->CreateCompress(writer, JPEG_LIB_VERSION, sizeof *writer);
  c->destination = (struct jpeg_destination_mgr){.init_destination = begin_piece,
                                                 .empty_output_buffer = add_full_piece,
                                                 .term_destination = add_last_piece};
  writer->dest = &c->destination;
  writer->image_width = picture->width;
  writer->image_height = picture->height;
  writer->input_components = (int)picture->channels;
  writer->in_color_space = picture->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  c->set_defaults(writer);
  c->set_quality(writer, quality, TRUE);
  c->start_compress(writer, TRUE);
  while (writer->next_scanline < picture->height) {
    JSAMPROW row = (JSAMPROW)pixels + writer->next_scanline * offload_picture_row_bytes(picture);
    c->write_scanlines(writer, &row, 1);
  }
  c->finish_compress(writer);
  return offload_buffer_status(c->output);
}

offload_status offload_jpeg_encode(const offload_picture *picture, const void *pixels, int quality,
                                   offload_buffer *bytes) {
  codec c = {.output = bytes};
  OFFLOAD_TRY(load(&c));
  offload_status status = encode(&c, picture, pixels, quality);
  c.destroy(&c.common);
  return status;
}
