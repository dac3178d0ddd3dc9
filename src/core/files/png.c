#include <png.h>
#include <setjmp.h>
#include <string.h>

#include "base/system.h"
#include "core/files/picture.h"

// clang-format off
#define CALLS(X) \
  X(create_read_struct) X(create_write_struct) X(create_info_struct) X(destroy_read_struct) \
  X(destroy_write_struct) X(set_read_fn) X(set_write_fn) X(read_info) X(read_update_info) \
  X(read_row) X(set_expand) X(set_swap) X(set_interlace_handling) X(get_image_width) \
  X(get_image_height) X(get_channels) X(get_bit_depth) X(set_IHDR) X(write_info) X(write_row) \
  X(write_end) X(set_keep_unknown_chunks)
// clang-format on
#define MEMBER(name) __typeof__(png_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define SYMBOL(name) {"png_" #name, offsetof(codec, name), false},

typedef struct codec {
  CALLS(MEMBER)
  png_structp png;
  png_infop info;
  jmp_buf failed;
  offload_source *source;
  offload_reader input; /* what is left of `piece` */
  char piece[16384];
  offload_buffer *output;
} codec;

/* libpng's callbacks find it here, and it is off the stack that longjmp unwinds. */
static _Thread_local codec *active;

static void on_error(png_structp png, png_const_charp message) {
  (void)png;
  offload_fail(OFFLOAD_INVALID, "%s", message);
  longjmp(active->failed, 1);
}

static void on_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void read_bytes(png_structp png, png_bytep to, size_t size) {
  codec *c = active;
  while (size) {
    if (!c->input.left) {
      uint64_t left = offload_source_left(c->source);
      if (!left) on_error(png, "it is truncated");
      c->input = (offload_reader){c->piece, left < sizeof c->piece ? left : sizeof c->piece, false};
      if (offload_source_read(c->source, c->piece, c->input.left) != OFFLOAD_OK)
        longjmp(c->failed, 1);
    }
    size_t step = size < c->input.left ? size : c->input.left;
    to = mempcpy(to, offload_read_bytes(&c->input, step), step);
    size -= step;
  }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libpng fixes the type */
static void write_bytes(png_structp png, png_bytep from, size_t size) {
  (void)png;
  offload_buffer_add(active->output, from, size);
}

static void flush_nothing(png_structp png) { (void)png; }

static offload_status load(codec *c) {
  static const offload_symbol symbols[] = {CALLS(SYMBOL)};
  active = c;
  offload_status status = offload_load_library((const char *const[]){"libpng16.so.16", NULL},
                                               symbols, OFFLOAD_LENGTH(symbols), c, NULL);
  return status == OFFLOAD_OK
             ? status
             : offload_fail(status, ".png files need libpng: %s", offload_error_message());
}

static offload_status decode(codec *c, offload_picture *picture, unsigned char *pixels) {
  if (setjmp(c->failed)) return OFFLOAD_INVALID;
  uint64_t size = offload_source_left(c->source);
  offload_picture expected = *picture;
  c->png = c->create_read_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
  c->info = c->create_info_struct(c->png);
  if (!c->info) return offload_out_of_memory();
  c->set_read_fn(c->png, NULL, read_bytes);
  /* A negative count means every chunk that the pixels do not need. */
  c->set_keep_unknown_chunks(c->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  c->read_info(c->png, c->info);
  picture->width = c->get_image_width(c->png, c->info);
  picture->height = c->get_image_height(c->png, c->info);
  /* Deflate shrinks data 1,032 times at most, so a false size is refused before it is allocated. */
  uint64_t bits = (uint64_t)picture->width * picture->height * c->get_channels(c->png, c->info) *
                  c->get_bit_depth(c->png, c->info);
  if (bits / 8 / 1032 > size) return offload_fail(OFFLOAD_INVALID, "it is truncated");
  c->set_expand(c->png);
  c->set_swap(c->png);
  int passes = c->set_interlace_handling(c->png);
  c->read_update_info(c->png, c->info);
  picture->channels = c->get_channels(c->png, c->info);
  picture->depth = c->get_bit_depth(c->png, c->info) / 8U;
  if (pixels && memcmp(picture, &expected, sizeof expected) != 0)
    return offload_fail(OFFLOAD_INVALID, "it changed while it was being read");
  for (int pass = 0; pixels && pass < passes; pass++)
    for (size_t row = 0; row < picture->height; row++)
      c->read_row(c->png, pixels + row * offload_picture_row_bytes(picture), NULL);
  return OFFLOAD_OK;
}

offload_status offload_png_decode(offload_source *source, offload_picture *picture, void *pixels) {
  OFFLOAD_TRY(offload_source_seek(source, 0, NULL));
  codec c = {.source = source};
  offload_status status = load(&c);
  if (status == OFFLOAD_OK) status = decode(&c, picture, pixels);
  if (c.png) c.destroy_read_struct(&c.png, &c.info, NULL);
  active = NULL;
  return status;
}

static offload_status encode(codec *c, const offload_picture *picture,
                             const unsigned char *pixels) {
  static const int colours[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
  if (setjmp(c->failed)) return OFFLOAD_INVALID;
  c->png = c->create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, on_warning);
  c->info = c->create_info_struct(c->png);
  if (!c->info) return offload_out_of_memory();
  c->set_write_fn(c->png, NULL, write_bytes, flush_nothing);
  c->set_IHDR(c->png, c->info, picture->width, picture->height, 8 * (int)picture->depth,
              colours[picture->channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
              PNG_FILTER_TYPE_DEFAULT);
  c->write_info(c->png, c->info);
  c->set_swap(c->png);
  for (size_t row = 0; row < picture->height; row++)
    c->write_row(c->png, pixels + row * offload_picture_row_bytes(picture));
  c->write_end(c->png, NULL);
  return offload_buffer_status(c->output);
}

offload_status offload_png_encode(const offload_picture *picture, const void *pixels,
                                  offload_buffer *bytes) {
  codec c = {.output = bytes};
  offload_status status = load(&c);
  if (status == OFFLOAD_OK) status = encode(&c, picture, pixels);
  if (c.png) c.destroy_write_struct(&c.png, &c.info);
  active = NULL;
  return status;
}
