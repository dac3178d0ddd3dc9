#include "language/scan.h"

size_t offload_identifier_length(const char *text) {
  return text[0] >= '0' && text[0] <= '9' ? 0 : strspn(text, OFFLOAD_IDENTIFIER_LETTERS);
}

/* The length of a backslash and the line end that it hides, or 0. */
static size_t splice_length(const char *text) {
  if (text[0] != '\\') return 0;
  return text[1] == '\n' ? 2 : text[1] == '\r' && text[2] == '\n' ? 3 : 0;
}

/* Finds the end without measuring all the text, which strstr may do. */
static const char *comment_end(const char *text) {
  for (text = strchr(text + 2, '*'); text; text = strchr(text + 1, '*'))
    if (text[1] == '/') return text + 2;
  return NULL;
}

const char *offload_skip_blanks(const char *text) {
  for (;;) {
    text += strspn(text, " \t\r\f\v");
    const char *after =
        text[0] == '/' && text[1] == '*' ? comment_end(text) : text + splice_length(text);
    if (!after || after == text) return text;
    text = after;
  }
}

/* Finds an unescaped `quote` or the end of the logical line. A line comment has a `quote` of 0. */
static const char *find_closing(const char *text, char quote) {
  while (*text && *text != '\n' && *text != quote) {
    size_t splice = splice_length(text);
    text += splice ? splice : quote && text[0] == '\\' && text[1] ? 2 : 1;
  }
  return text;
}

const char *offload_literal_end(const char *text) { return find_closing(text + 1, *text); }

/* Skips blanks, comments and literals, up to a token or the end of the logical line. Gives NULL
 * in a comment that never ends. */
static const char *next_token(const char *text) {
  for (text = offload_skip_blanks(text); *text == '"' || *text == '\'';) {
    const char *end = offload_literal_end(text);
    text = offload_skip_blanks(end + (*end == *text));
  }
  if (text[0] == '/' && text[1] == '/') return find_closing(text, 0);
  return text[0] == '/' && text[1] == '*' ? NULL : text;
}

const char *offload_line_end(const char *text) {
  while ((text = next_token(text)) && *text && *text != '\n')
    text += 1 + strcspn(text + 1, "\n\\/\"'");
  return text;
}

static bool is_word_character(char c) {
  return c & 0x80 || (c && strchr(OFFLOAD_IDENTIFIER_LETTERS, c));
}

offload_status offload_tokenise(const char *text, offload_tokens *tokens) {
  bool in_directive = false;
  while ((text = next_token(text)) && *text) {
    offload_token token = {text, 1, is_word_character(*text), in_directive || *text == '#',
                           !in_directive && *text == '#'};
    while (token.word && is_word_character(text[token.size])) token.size++;
    if (*text != '\n') OFFLOAD_TRY(OFFLOAD_APPEND(tokens, token));
    in_directive = token.in_directive && *text != '\n';
    text += token.size;
  }
  return OFFLOAD_OK;
}
