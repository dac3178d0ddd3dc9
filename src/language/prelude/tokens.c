#include "language/prelude/tokens.h"

static bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
         c & 0x80;
}

/* The length of a backslash and the line end that it hides, or 0. */
static size_t splice_length(const char *text) {
  if (text[0] != '\\') return 0;
  return text[1] == '\n' ? 2 : text[1] == '\r' && text[2] == '\n' ? 3 : 0;
}

/* Stops after `closer` or before the line's end, whichever is first. */
static const char *skip_until(const char *text, char closer) {
  while (*text && *text != '\n') {
    if (splice_length(text))
      text += splice_length(text);
    else if (closer && *text == '\\' && text[1])
      text += 2;
    else if (*text++ == closer)
      break;
  }
  return text;
}

/* Skips one piece of text that is neither a token nor a line's end. */
static const char *skip_blank(const char *text) {
  if (text[0] == '/' && text[1] == '*') {
    const char *end = strstr(text + 2, "*/");
    return end ? end + 2 : text + strlen(text);
  }
  if (text[0] == '/' && text[1] == '/') return skip_until(text, '\0');
  if (*text == '"' || *text == '\'') return skip_until(text + 1, *text);
  return text + splice_length(text) + strspn(text, " \t\r\f\v");
}

offload_status offload_tokenise(const char *text, offload_tokens *tokens) {
  bool in_directive = false;
  while (*text) {
    const char *next = skip_blank(text);
    if (next != text) {
      text = next;
    } else if (*text == '\n') {
      in_directive = false;
      text++;
    } else {
      offload_token token = {text, 1, is_word_character(*text), in_directive || *text == '#',
                             !in_directive && *text == '#'};
      while (token.word && is_word_character(text[token.size])) token.size++;
      OFFLOAD_TRY(OFFLOAD_APPEND(tokens, token));
      in_directive = token.in_directive;
      text += token.size;
    }
  }
  return OFFLOAD_OK;
}
