#include "plugins/opencl/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/system.h"

/* Past these, an #include is left to the driver. */
enum { DEEPEST_INCLUDE = 48, MOST_INCLUDES = 4096, LARGEST_TEXT = 16 << 20 };

/* A line of the user's text. The name is as it stands between a #line's quotes. */
typedef struct position {
  const char *name;
  int name_length;
  unsigned long line;
} position;

typedef struct source_file {
  const struct source_file *includer;
  const char *path; /* NULL for the program's own text */
  struct stat identity;
  bool once;
  int depth;
} source_file;

typedef struct gathering {
  const offload_image *image;
  offload_buffer *text;
  uint32_t includes;
  bool incomplete; /* the driver may read files of its own accord */
} gathering;

/* ---- Lines and directives ---- */

static const char *skip_blanks(const char *text) { return text + strspn(text, " \t\f\v"); }

static const char *next_line(const char *text) {
  text += strcspn(text, "\r\n");
  if (*text == '\r') text++;
  return *text == '\n' ? text + 1 : text;
}

static bool is_word_character(char c) {
  return c == '_' || (c >= '0' && c <= '9') || ((c | ' ') >= 'a' && (c | ' ') <= 'z');
}

/* What follows the word, or NULL if the text does not start with it. */
static const char *after_word(const char *text, const char *word) {
  size_t length = strlen(word);
  if (!text || strncmp(text, word, length) != 0 || is_word_character(text[length])) return NULL;
  return skip_blanks(text + length);
}

static const char *after_directive(const char *line, const char *word) {
  line = skip_blanks(line);
  return *line == '#' ? after_word(skip_blanks(line + 1), word) : NULL;
}

/* Just past the literal that starts at `text`, or at the end of its line. */
static const char *after_literal(const char *text) {
  char quote = *text++;
  for (; *text && *text != '\n' && *text != '\r'; text++) {
    if (*text == quote) return text + 1;
    if (*text == '\\' && (text[1] == quote || text[1] == '\\')) text++;
  }
  return text;
}

static bool ends_in_comment(const char *text, const char *end, bool in_comment) {
  while (text < end) {
    if (text[0] == (in_comment ? '*' : '/') && text[1] == (in_comment ? '/' : '*')) {
      in_comment = !in_comment;
      text += 2;
    } else if (!in_comment && text[0] == '/' && text[1] == '/') {
      break;
    } else {
      text = !in_comment && (*text == '"' || *text == '\'') ? after_literal(text) : text + 1;
    }
  }
  return in_comment;
}

static bool is_continued(const char *line) {
  size_t length = strcspn(line, "\r\n");
  return length && line[length - 1] == '\\';
}

/* Moves to the line after `line`, which may be a #line. */
static void advance(position *at, const char *line) {
  const char *number = after_directive(line, "line");
  at->line++;
  if (!number || *number < '0' || *number > '9') return;
  char *rest = NULL;
  at->line = strtoul(number, &rest, 10);
  const char *quoted = skip_blanks(rest);
  if (*quoted != '"') return;
  int length = (int)(after_literal(quoted) - quoted) - 2;
  at->name = quoted + 1;
  at->name_length = length > 0 ? length : 0;
}

static void add_position(offload_buffer *text, const position *at) {
  offload_buffer_print(text, "#line %lu \"%.*s\"\n", at->line, at->name_length, at->name);
}

/* ---- Included files ---- */

/* The whole of a regular file, or NULL. */
static char *read_header(const char *path, struct stat *identity) {
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return NULL;
  char *text = NULL;
  if (fstat(descriptor, identity) == 0 && S_ISREG(identity->st_mode) &&
      identity->st_size < LARGEST_TEXT)
    text = calloc(1, (size_t)identity->st_size + 1);
  if (text && read(descriptor, text, (size_t)identity->st_size) != identity->st_size) {
    free(text);
    text = NULL;
  }
  close(descriptor);
  return text;
}

static bool is_file(char path[PATH_MAX], const char *folder, int folder_length, const char *name,
                    int length) {
  struct stat status;
  return snprintf(path, PATH_MAX, "%.*s%s%.*s", folder_length, folder, folder_length ? "/" : "",
                  length, name) < PATH_MAX &&
         stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* `spelling` starts at the quote or angle bracket. */
static bool find_header(const offload_image *image, const source_file *includer,
                        const char *spelling, int length, char path[PATH_MAX]) {
  const char *name = spelling + 1;
  if (*name == '/') return is_file(path, "", 0, name, length);
  const char *slash = includer->path ? strrchr(includer->path, '/') : NULL;
  if (*spelling == '"' && includer->path &&
      is_file(path, includer->path, slash ? (int)(slash - includer->path) : 0, name, length))
    return true;
  for (uint32_t i = 0; i < image->option_count; i++) {
    const char *option = image->options[i];
    if (strncmp(option, "-I", 2) == 0 &&
        is_file(path, option + 2, (int)strlen(option + 2), name, length))
      return true;
  }
  return *spelling == '"' && !includer->path && is_file(path, "", 0, name, length);
}

static const source_file *find_includer(const source_file *file) {
  for (const source_file *open = file->includer; open->path; open = open->includer)
    if (open->identity.st_ino == file->identity.st_ino &&
        open->identity.st_dev == file->identity.st_dev)
      return open;
  return NULL;
}

static void add_guard(offload_buffer *text, const char *directive, const source_file *file) {
  offload_buffer_print(text, "#%s OFFLOAD_ONCE_%" PRIx64 "_%" PRIx64 "\n", directive,
                       (uint64_t)file->identity.st_dev, (uint64_t)file->identity.st_ino);
}

static void add_file(gathering *self, source_file *file, const char *name, const char *contents);

/* Writes out the file that `spelling` names, and returns the rest of the line; else NULL. */
// NOLINTNEXTLINE(misc-no-recursion)
static const char *add_include(gathering *self, const source_file *includer, const char *spelling) {
  if (*spelling != '"' && *spelling != '<') return NULL;
  int length = (int)strcspn(spelling + 1, *spelling == '"' ? "\"\r\n" : ">\r\n");
  char path[PATH_MAX], closer = spelling[length + 1];
  if ((closer != '"' && closer != '>') ||
      !find_header(self->image, includer, spelling, length, path))
    return NULL;
  source_file file = {.includer = includer, .path = path, .depth = includer->depth + 1};
  char *contents = read_header(path, &file.identity);
  if (!contents) return NULL;
  const source_file *cycle = find_includer(&file);
  bool room = file.depth < DEEPEST_INCLUDE && self->includes++ < MOST_INCLUDES &&
              self->text->size < LARGEST_TEXT;
  bool guarded = strstr(contents, "once") != NULL;
  if (guarded) add_guard(self->text, "ifndef", &file);
  if (!cycle && room) {
    add_file(self, &file, path, contents);
  } else if (!cycle || !cycle->once) {
    char whole[PATH_MAX];
    offload_buffer_print(self->text, "#include \"%s\"\n", realpath(path, whole) ? whole : path);
    self->incomplete = true;
  }
  if (guarded) offload_buffer_print(self->text, "#endif\n");
  free(contents);
  return spelling + length + 2;
}

/* Where the part of the line that is still to be copied starts. */
// NOLINTNEXTLINE(misc-no-recursion)
static const char *replace_directive(gathering *self, source_file *file, const char *line) {
  const char *rest = after_word(after_directive(line, "pragma"), "once");
  if (rest && file->path) {
    add_guard(self->text, "define", file);
    file->once = true;
    return rest;
  }
  const char *spelling = after_directive(line, "include");
  if (!spelling) return line;
  rest = add_include(self, file, spelling);
  if (!rest) self->incomplete = true;
  return rest ? rest : line;
}

static bool ends_branch(const char *line) {
  return after_directive(line, "endif") || after_directive(line, "else") ||
         after_directive(line, "elif");
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_file(gathering *self, source_file *file, const char *name, const char *contents) {
  char plain_name[PATH_MAX];
  snprintf(plain_name, sizeof plain_name, "%s", name);
  for (char *c = plain_name; *c; c++)
    if (*c == '"' || *c == '\\' || *c == '?' || (unsigned char)*c < ' ') *c = '_';
  position at = {plain_name, (int)strlen(plain_name), 1};
  if (strncmp(contents, "\xEF\xBB\xBF", 3) == 0) contents += 3;
  if (strstr(contents, "__has_include")) self->incomplete = true;
  /* A #line in a skipped branch is skipped too, so the end of each branch needs another. */
  bool lost = true, shifted = false, in_comment = false, continued = false;
  for (const char *line = contents, *end = NULL; *line; line = end) {
    const char *rest = line;
    end = next_line(line);
    bool fresh = !in_comment && !continued;
    if (fresh) {
      rest = replace_directive(self, file, line);
      if (lost || rest != line) add_position(self->text, &at);
      shifted = shifted || rest != line;
      lost = shifted && ends_branch(line);
    }
    offload_buffer_add(self->text, rest, (size_t)(end - rest));
    in_comment = ends_in_comment(rest, end, in_comment);
    continued = is_continued(line);
    advance(&at, fresh ? line : "");
  }
  /* Two, as the last line may end in a backslash. */
  offload_buffer_print(self->text, "\n\n");
}

/* ---- The whole text ---- */

static void add_definition(offload_buffer *text, const char *definition) {
  size_t length = strcspn(definition, "=");
  size_t start = text->size;
  offload_buffer_print(text, "#define %.*s %s", (int)length, definition,
                       definition[length] ? definition + length + 1 : "1");
  for (size_t i = start; i < text->size; i++)
    if (text->bytes[i] == '\n' || text->bytes[i] == '\r') text->bytes[i] = ' ';
  offload_buffer_print(text, "\n\n");
}

static void add_folder(offload_buffer *options, const char *folder) {
  char whole[PATH_MAX];
  /* No driver documents a way to escape a quote. */
  if (!realpath(folder, whole) || strpbrk(whole, "\"\\\t\r\n")) return;
  const char *quote = strchr(whole, ' ') ? "\"" : "";
  offload_buffer_print(options, " -I %s%s%s", quote, whole, quote);
}

offload_status offload_cl_gather_source(const offload_image *image, offload_buffer *text,
                                        offload_buffer *options) {
  for (uint32_t i = 0; i < image->option_count; i++)
    if (strncmp(image->options[i], "-D", 2) == 0) add_definition(text, image->options[i] + 2);
  gathering self = {.image = image, .text = text};
  source_file file = {0};
  add_file(&self, &file, image->name ? image->name : "source", image->bytes);
  if (self.incomplete) {
    for (uint32_t i = 0; i < image->option_count; i++)
      if (strncmp(image->options[i], "-I", 2) == 0) add_folder(options, image->options[i] + 2);
    /* Text that was never seen before is in no driver's cache. */
    offload_buffer_print(text, "#define OFFLOAD_READS_FILES %d_%" PRIu64 "\n", (int)getpid(),
                         offload_nanoseconds());
  }
  OFFLOAD_TRY(offload_buffer_status(options));
  return offload_buffer_status(text);
}

static bool mentions_any(const char *text, const char *const *fragments) {
  for (; *fragments; fragments++)
    if (strstr(text, *fragments)) return true;
  return false;
}

uint32_t offload_cl_possible_uses(const char *text) {
  static const char *const hidden[] = {"##", "OFFLOAD_READS_FILES", NULL};
  static const char *const groups[] = {"local", "group", "barrier", NULL};
  static const char *const sizes[] = {"get_global_size", "get_global_offset",
                                      "get_global_linear_id", NULL};
  bool unknown = mentions_any(text, hidden);
  return (unknown || mentions_any(text, groups) ? OFFLOAD_USES_GROUPS : 0) |
         (unknown || mentions_any(text, sizes) ? OFFLOAD_USES_GLOBAL_SIZE : 0);
}

/* ---- Logs ---- */

static position locate(const char *text, unsigned long physical_line) {
  position at = {"source", (int)strlen("source"), 1};
  for (; physical_line > 1 && *text; physical_line--, text = next_line(text)) advance(&at, text);
  return at;
}

void offload_cl_translate_log(const char *log, const char *text, offload_buffer *message) {
  /* NVIDIA's compiler ignores #line, and counts lines of the whole text under this name. */
  static const char unnamed[] = "<kernel>:";
  for (const char *line = log; *line;) {
    const char *end = next_line(line);
    char *rest = NULL;
    unsigned long number = strncmp(line, unnamed, sizeof unnamed - 1) == 0
                               ? strtoul(line + sizeof unnamed - 1, &rest, 10)
                               : 0;
    if (number && rest <= end && message->size < OFFLOAD_MESSAGE_BYTES) {
      position at = locate(text, number);
      offload_buffer_print(message, "%.*s:%lu", at.name_length, at.name, at.line);
      line = rest;
    }
    offload_buffer_add(message, line, (size_t)(end - line));
    line = end;
  }
}
