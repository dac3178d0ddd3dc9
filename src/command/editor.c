/* Reading lines for the prompt: through libedit at a terminal, and plainly otherwise. */
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "command/command.h"

enum { HISTORY_ENTRIES = 2000 };

/* A process has one terminal. `reader` and `prompt` are set during `read`. */
static EditLine *editor;
static History *entries;
static lua_State *reader;
static const char *prompt;
static volatile sig_atomic_t cancelled;

static const char *current_prompt(EditLine *unused) {
  (void)unused;
  return prompt;
}

static void cancel(int signal_number) {
  (void)signal_number;
  cancelled = true;
}

static int ask_for_completion(lua_State *L) {
  const LineInfo *line = el_line(editor);
  lua_pushlstring(L, line->buffer, (size_t)(line->cursor - line->buffer));
  lua_call(L, 1, 2);
  return 2;
}

/* Calls the second argument of `read`. No Lua error may jump over libedit. */
static unsigned char complete(EditLine *unused, int key) {
  (void)unused, (void)key;
  int top = lua_gettop(reader);
  unsigned char result = CC_ERROR;
  lua_pushcfunction(reader, ask_for_completion);
  lua_pushvalue(reader, 2);
  if (lua_pcall(reader, 1, 2, 0) == LUA_OK) {
    if (lua_type(reader, -2) == LUA_TSTRING && el_insertstr(editor, lua_tostring(reader, -2)) == 0)
      result = CC_REFRESH;
    if (lua_type(reader, -1) == LUA_TSTRING) {
      printf("\n%s\n", lua_tostring(reader, -1));
      result = CC_REDISPLAY;
    }
  }
  lua_settop(reader, top);
  return result;
}

static void bind_keys(void) {
  static const char *const keys[][2] = {{"^I", "complete"},
                                        {"^R", "em-inc-search-prev"},
                                        {"^W", "ed-delete-prev-word"},
                                        {"\\e[3~", "ed-delete-next-char"},
                                        {"\\e[1~", "ed-move-to-beg"},
                                        {"\\e[4~", "ed-move-to-end"},
                                        {"\\e[1;5C", "em-next-word"},
                                        {"\\e[1;5D", "ed-prev-word"}};
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
  for (size_t i = 0; i < OFFLOAD_LENGTH(keys); i++)
    el_set(editor, EL_BIND, keys[i][0], keys[i][1], NULL);
}

/* open([history file]): whether lines can be edited. From here on Ctrl-C does not end the
 * process. */
static int open_editor(lua_State *L) {
  const char *path = luaL_optstring(L, 1, NULL);
  sigaction(SIGINT, &(struct sigaction){.sa_handler = cancel}, NULL);
  if (!editor && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO)) {
    /* In the C locale libedit drops every byte above 127. */
    if (!setlocale(LC_CTYPE, "") || !strcmp(nl_langinfo(CODESET), "ANSI_X3.4-1968"))
      setlocale(LC_CTYPE, "C.UTF-8");
    entries = history_init();
    editor = entries ? el_init("offload", stdin, stdout, stderr) : NULL;
  }
  if (editor) {
    HistEvent event;
    history(entries, &event, H_SETSIZE, HISTORY_ENTRIES);
    history(entries, &event, H_SETUNIQUE, 1);
    if (path) history(entries, &event, H_LOAD, path);
    el_set(editor, EL_HIST, history, entries);
    el_set(editor, EL_PROMPT, current_prompt);
    el_set(editor, EL_SIGNAL, 1);
    bind_keys();
    el_source(editor, NULL);
  }
  lua_pushboolean(L, editor != NULL);
  return 1;
}

static bool push_edited_line(lua_State *L) {
  int count = 0;
  reader = L;
  el_resize(editor);
  const char *line = el_gets(editor, &count);
  if (!line || count <= 0) return false;
  size_t size = strlen(line);
  lua_pushlstring(L, line, size - (size && line[size - 1] == '\n'));
  return true;
}

static bool push_plain_line(lua_State *L) {
  fputs(prompt, stdout);
  fflush(stdout);
  luaL_Buffer line;
  luaL_buffinit(L, &line);
  int byte;
  while ((byte = getchar()) != EOF && byte != '\n') luaL_addchar(&line, (char)byte);
  bool ended = byte == EOF && luaL_bufflen(&line) == 0;
  clearerr(stdin);
  luaL_pushresult(&line);
  return !ended;
}

/* read(prompt, complete): a line, or nil and "cancelled" or "ended". `complete` gets the text
 * before the cursor, and gives text to insert and text to show; either may be nil. */
static int read_line(lua_State *L) {
  prompt = luaL_checkstring(L, 1);
  luaL_checktype(L, 2, LUA_TFUNCTION);
  cancelled = false;
  fflush(stdout);
  if (editor ? push_edited_line(L) : push_plain_line(L)) return 1;
  lua_pushnil(L);
  lua_pushstring(L, cancelled ? "cancelled" : "ended");
  return 2;
}

/* remember(entry [, history file]) */
static int remember(lua_State *L) {
  const char *entry = luaL_checkstring(L, 1), *path = luaL_optstring(L, 2, NULL);
  if (!editor) return 0;
  HistEvent event;
  history(entries, &event, H_ENTER, entry);
  if (path) history(entries, &event, H_SAVE, path);
  return 0;
}

int offload_command_open_editor(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"open", open_editor}, {"read", read_line}, {"remember", remember}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
