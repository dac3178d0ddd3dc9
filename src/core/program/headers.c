/* Writes headers into the source that includes them.
 *
 * Conditions are not evaluated: a header goes where its #include stood, under the same
 * #if. An #include of a file that is nowhere stays, for the compiler to skip or report. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "core/program/recipe.h"
#include "language/protocol.h"
#include "language/scan.h"
#include "language/text.h"

enum { MAX_DEPTH = 64, MAX_INCLUSIONS = 4096, MAX_MACRO_INCLUSIONS = 64 };

typedef struct file_identity {
  dev_t device;
  ino_t inode;
} file_identity;

typedef struct expansion {
  offload_recipe *recipe;
  offload_buffer text;
  OFFLOAD_LIST(file_identity) headers;
  uint32_t inclusions, macro_inclusions;
  offload_buffer refusal; /* of the last header that was too large */
} expansion;

typedef struct open_file {
  struct open_file *includer;
  const char *path; /* NULL for text that came from no file */
  const char *name, *text;
  size_t number; /* among the headers, from 1; 0 for the source */
  uint32_t depth, line;
  bool guarded;        /* known so far: including it from within itself adds nothing */
  bool lines_shifted;  /* a #line of ours may stand in a branch that is skipped */
  const char *literal; /* the name in the file's own latest #line, with its quotes */
  int literal_length;
} open_file;

static offload_status expand(expansion *job, open_file *file, const char *text);

/* Leaves the headers to the compiler. The walk goes on, to check their sizes. */
static offload_status give_up(expansion *job) {
  job->recipe->needs_headers = true;
  return OFFLOAD_OK;
}

static bool take_word(const char **text, const char *word) {
  size_t length = offload_identifier_length(*text);
  if (length != strlen(word) || memcmp(*text, word, length) != 0) return false;
  *text = offload_skip_blanks(*text + length);
  return true;
}

/* What follows the # of the directive on this line, or NULL. */
static const char *directive_in(const char *line) {
  line = offload_skip_blanks(line);
  return *line == '#' ? offload_skip_blanks(line + 1) : NULL;
}

static const char *next_line(const char *line) {
  const char *end = offload_line_end(line);
  return end ? end + (*end != 0) : "";
}

static bool same_identifier(const char *a, const char *b) {
  size_t length = offload_identifier_length(a);
  return length && length == offload_identifier_length(b) && memcmp(a, b, length) == 0;
}

/* The X of "#ifndef X" or "#if !defined(X)", or NULL. */
static const char *tested_macro(const char *directive) {
  if (take_word(&directive, "ifndef")) return directive;
  if (!take_word(&directive, "if") || *directive != '!') return NULL;
  directive = offload_skip_blanks(directive + 1);
  if (!take_word(&directive, "defined")) return NULL;
  return offload_skip_blanks(directive + (*directive == '('));
}

/* Whether all of the text stands under one test of a macro that it defines first. */
static bool has_guard(const char *text) {
  const char *macro = NULL;
  for (size_t seen = 0, depth = 0; *text; text = next_line(text)) {
    const char *first = offload_skip_blanks(text), *directive = directive_in(text);
    if (!*first || *first == '\n' || strncmp(first, "//", 2) == 0) continue;
    if (++seen == 1) {
      macro = directive ? tested_macro(directive) : NULL;
      if (!macro) return false;
      depth = 1;
    } else if (seen == 2) {
      if (!directive || !take_word(&directive, "define") || !same_identifier(directive, macro))
        return false;
    } else if (!depth || (depth == 1 && directive && strncmp(directive, "el", 2) == 0)) {
      return false;
    } else if (directive) {
      depth += strncmp(directive, "if", 2) == 0;
      depth -= take_word(&directive, "endif");
    }
  }
  return true;
}

/* The quoted name that a macro stands for, if it has had just one definition; else NULL. */
static const char *sole_definition(const expansion *job, const char *macro) {
  size_t length = offload_identifier_length(macro), count = 0;
  const char *found = NULL;
  for (size_t i = 0; i < job->recipe->defines.count; i++) {
    const char *define = job->recipe->defines.items[i];
    if (!same_identifier(define, macro)) continue;
    found = define + length + (define[length] == '=');
    count++;
  }
  for (const char *line = job->text.size ? job->text.bytes : ""; *line; line = next_line(line)) {
    const char *directive = directive_in(line);
    if (!directive || !take_word(&directive, "define") || !same_identifier(directive, macro))
      continue;
    found = directive + length;
    count++;
  }
  found = count == 1 ? offload_skip_blanks(found) : NULL;
  return found && *found == '"' ? found : NULL;
}

static void restore_line(expansion *job, const open_file *file) {
  if (file->literal)
    offload_buffer_print(&job->text, "\n#line %u %.*s\n", file->line, file->literal_length,
                         file->literal);
  else
    offload_add_line_directive(&job->text, file->line, file->name);
}

static bool find_in(const char *folder, size_t length, const char *name, int name_length,
                    char *path, struct stat *about) {
  return length < PATH_MAX &&
         snprintf(path, PATH_MAX, "%.*s%s%.*s", (int)length, folder, length ? "/" : "", name_length,
                  name) < PATH_MAX &&
         stat(path, about) == 0 && S_ISREG(about->st_mode);
}

/* The working folder comes last, as some drivers would look there by themselves. */
static bool find_header(const expansion *job, const open_file *file, const char *quote, int length,
                        char *path, struct stat *about) {
  const char *name = quote + 1, *slash = file->path ? strrchr(file->path, '/') : NULL;
  if (name[0] != '/') {
    size_t beside = slash ? (size_t)(slash - file->path) + (slash == file->path) : 0;
    if (*quote == '"' && find_in(slash ? file->path : "", beside, name, length, path, about))
      return true;
    const offload_strings *folders = &job->recipe->includes;
    for (size_t i = 0; i < folders->count; i++)
      if (find_in(folders->items[i], strlen(folders->items[i]), name, length, path, about))
        return true;
  }
  return find_in("", 0, name, length, path, about);
}

static offload_status number_header(expansion *job, const struct stat *about, size_t *number) {
  for (*number = 1; *number <= job->headers.count; ++*number) {
    const file_identity *known = &job->headers.items[*number - 1];
    if (known->device == about->st_dev && known->inode == about->st_ino) return OFFLOAD_OK;
  }
  file_identity identity = {about->st_dev, about->st_ino};
  return OFFLOAD_APPEND(&job->headers, identity);
}

/* A header that cannot be read may be in a skipped branch, so the compiler judges it. */
static offload_status add_header(expansion *job, open_file *header) {
  offload_buffer raw = {0}, text = {0};
  offload_status status = offload_read_file(header->path, OFFLOAD_MAX_SOURCE_BYTES, &raw);
  if (status == OFFLOAD_OK) status = offload_add_source(&text, header->path, raw.bytes, raw.size);
  offload_buffer_free(&raw);
  if (status == OFFLOAD_OK) {
    offload_buffer_print(&job->text, "#ifndef __offload_once_%zu\n", header->number);
    restore_line(job, header);
    status = expand(job, header, text.bytes);
    offload_buffer_print(&job->text, "\n\n#endif\n");
  } else if (status != OFFLOAD_NO_MEMORY) {
    status = give_up(job);
  }
  offload_buffer_free(&text);
  return status;
}

static offload_status include(expansion *job, open_file *file, const char *quote, bool *replaced) {
  if (*quote != '"' && *quote != '<')
    quote = ++job->macro_inclusions <= MAX_MACRO_INCLUSIONS ? sole_definition(job, quote) : NULL;
  if (!quote) return give_up(job);
  int length = (int)strcspn(quote + 1, *quote == '"' ? "\"\n" : ">\n");
  char path[PATH_MAX];
  struct stat about;
  if (!find_header(job, file, quote, length, path, &about)) return OFFLOAD_OK;
  /* The CUDA toolkit's headers are too intricate to move. */
  if (job->recipe->cuda && *quote == '<') return give_up(job);
  if (file->depth == MAX_DEPTH || ++job->inclusions > MAX_INCLUSIONS) return give_up(job);
  open_file header = {
      .includer = file, .path = path, .name = path, .depth = file->depth + 1, .line = 1};
  OFFLOAD_TRY(number_header(job, &about, &header.number));
  *replaced = file->lines_shifted = true;
  /* The #include may be in a skipped branch, so the compiler raises the error. */
  if (about.st_size > OFFLOAD_MAX_SOURCE_BYTES) {
    job->refusal.size = 0;
    offload_buffer_print(&job->refusal, "the header \"%.*s\" is too large: the limit is %d bytes",
                         length, quote + 1, OFFLOAD_MAX_SOURCE_BYTES);
    OFFLOAD_TRY(offload_buffer_status(&job->refusal));
    offload_buffer_print(&job->text, "#error %s\n", job->refusal.bytes);
    return OFFLOAD_OK;
  }
  for (open_file *outer = file; outer; outer = outer->includer) {
    if (outer->number != header.number) continue;
    outer->guarded = outer->guarded || has_guard(outer->text);
    return outer->guarded ? OFFLOAD_OK : give_up(job);
  }
  return add_header(job, &header);
}

static void follow_line_directive(open_file *file, const char *text) {
  if (*text < '0' || *text > '9') return;
  char *after;
  file->line = (uint32_t)strtoul(text, &after, 10);
  const char *quote = offload_skip_blanks(after);
  if (*quote != '"') return;
  const char *end = offload_literal_end(quote);
  if (*end != '"') return;
  file->literal = quote;
  file->literal_length = (int)(end - quote) + 1;
}

/* `file->line` is already that of the line after the directive, which ends at `end`. */
static offload_status handle_directive(expansion *job, open_file *file, const char *start,
                                       const char *text, const char *end) {
  bool replaced = false, restore = false;
  if (memmem(text, (size_t)(end - text), "__has_include", 13) || take_word(&text, "include_next"))
    return give_up(job);
  if (take_word(&text, "include")) {
    OFFLOAD_TRY(include(job, file, text, &replaced));
  } else if (take_word(&text, "pragma")) {
    replaced = take_word(&text, "once");
    file->guarded |= replaced;
    if (replaced) offload_buffer_print(&job->text, "#define __offload_once_%zu\n", file->number);
  } else if (take_word(&text, "line")) {
    follow_line_directive(file, text);
  } else {
    restore = file->lines_shifted && (strncmp(text, "el", 2) == 0 || take_word(&text, "endif"));
  }
  if (!replaced) offload_buffer_add(&job->text, start, (size_t)(end - start));
  if (replaced || restore) restore_line(job, file);
  return OFFLOAD_OK;
}

static offload_status expand(expansion *job, open_file *file, const char *text) {
  file->text = text;
  while (*text) {
    const char *end = offload_line_end(text);
    if (!end || job->text.size > OFFLOAD_MAX_SOURCE_BYTES) return give_up(job);
    end += *end != 0;
    for (const char *next = text; next < end; next++) file->line += *next == '\n';
    const char *directive = directive_in(text);
    if (directive)
      OFFLOAD_TRY(handle_directive(job, file, text, directive, end));
    else
      offload_buffer_add(&job->text, text, (size_t)(end - text));
    text = end;
  }
  return offload_buffer_status(&job->text);
}

offload_status offload_inline_headers(offload_recipe *recipe) {
  if (!strstr(recipe->bytes.bytes, "include")) return OFFLOAD_OK;
  expansion job = {.recipe = recipe};
  open_file source = {.path = recipe->path, .name = recipe->name, .line = 1};
  offload_status status = expand(&job, &source, recipe->bytes.bytes);
  free(job.headers.items);
  if (job.text.size > OFFLOAD_MAX_SOURCE_BYTES) give_up(&job);
  if (status == OFFLOAD_OK && recipe->needs_headers && job.refusal.size)
    status = offload_fail(OFFLOAD_INVALID, "%s: %s", recipe->name, job.refusal.bytes);
  offload_buffer_free(&job.refusal);
  if (status == OFFLOAD_OK && job.inclusions && !recipe->needs_headers) {
    recipe->given = recipe->bytes;
    recipe->bytes = job.text;
  } else {
    offload_buffer_free(&job.text);
  }
  return status;
}
