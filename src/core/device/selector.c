#include "core/device/selector.h"

#include <stdio.h>

#include "core/device/drivers.h"

typedef struct piece {
  const char *text;
  size_t length;
} piece;

static bool is(piece p, const char *word) { return offload_is_word(p.text, p.length, word); }

/* Takes what stands before the separator, trimmed. After the last piece `rest->text` is NULL. */
static piece take(piece *rest, char separator) {
  const char *end = memchr(rest->text, separator, rest->length);
  piece taken = {rest->text, end ? (size_t)(end - rest->text) : rest->length};
  *rest = end ? (piece){end + 1, rest->length - taken.length - 1} : (piece){0};
  while (taken.length && strchr(" \t\r\n", taken.text[0]))
    taken = (piece){taken.text + 1, taken.length - 1};
  while (taken.length && strchr(" \t\r\n", taken.text[taken.length - 1])) taken.length--;
  return taken;
}

static offload_status refuse(const char *problem, piece p) {
  return offload_fail(OFFLOAD_INVALID, "%s '%.*s'", problem, p.length < 80 ? (int)p.length : 80,
                      p.text);
}

static bool parse_index(piece p, int64_t *index) {
  if (p.length == 0 || p.length > 9) return false;
  *index = 0;
  for (size_t i = 0; i < p.length; i++) {
    if (p.text[i] < '0' || p.text[i] > '9') return false;
    *index = *index * 10 + (p.text[i] - '0');
  }
  return true;
}

static offload_status parse_device(piece device, offload_selector_term *term) {
  static const char *const types[] = {
      [OFFLOAD_CPU] = "cpu", [OFFLOAD_GPU] = "gpu", [OFFLOAD_ACCELERATOR] = "fpga"};
  term->type = OFFLOAD_ANY;
  term->depth = 0;
  for (piece rest = device; rest.text; term->depth++) {
    piece part = take(&rest, '.');
    if (term->depth == 3) return refuse("more than three levels in", device);
    if (term->type != OFFLOAD_ANY) return refuse("a device type has no sub-devices:", device);
    int64_t *index = &term->path[term->depth];
    *index = OFFLOAD_ANY;
    for (int type = 0; term->depth == 0 && type < (int)OFFLOAD_LENGTH(types); type++)
      if (is(part, types[type])) term->type = type;
    if (term->type != OFFLOAD_ANY || is(part, "*")) continue;
    if (!parse_index(part, index))
      return refuse("expected *, cpu, gpu, fpga or an index, got", device);
    if (term->depth > 0 && index[-1] == OFFLOAD_ANY)
      return refuse("an index follows a wildcard in", device);
  }
  return OFFLOAD_OK;
}

static offload_status parse_backend(piece name, offload_selector_term *term) {
  /* Legal in a variable that is shared with SYCL programs. They match nothing. */
  static const char *const foreign[] = {"hip", "native_cpu"};
  const offload_driver *driver = offload_find_driver(name.text, name.length);
  term->backend = driver ? driver->backend.plugin->name : NULL;
  for (size_t i = 0; i < OFFLOAD_LENGTH(foreign); i++)
    if (!driver && is(name, foreign[i])) term->backend = foreign[i];
  if (term->backend || is(name, "*")) return OFFLOAD_OK;
  refuse("unknown back end", name);
  size_t count;
  const offload_driver *drivers = offload_drivers(&count);
  for (size_t i = 0; i < count; i++)
    offload_fail(OFFLOAD_INVALID, "%s%s %s", offload_error_message(),
                 i ? "," : "; the back ends are", drivers[i].backend.plugin->name);
  if (is(name, "cpu") || is(name, "gpu"))
    offload_fail(OFFLOAD_INVALID, "%s (for a device type, write '*:%.3s')", offload_error_message(),
                 name.text);
  return OFFLOAD_INVALID;
}

static offload_status parse_filter(piece filter, offload_selector *selector) {
  offload_selector_term term = {.discards = filter.text[0] == '!'};
  if (!term.discards && selector->count && selector->terms[selector->count - 1].discards)
    return refuse("discards come last, but one stands before", filter);
  piece rest = {filter.text + term.discards, filter.length - term.discards};
  OFFLOAD_TRY(parse_backend(take(&rest, ':'), &term));
  if (!rest.text) rest = (piece){"*", 1};
  if (memchr(rest.text, ':', rest.length)) return refuse("more than one colon in", filter);
  size_t before = selector->count;
  while (rest.text) {
    piece device = take(&rest, ',');
    if (device.length == 0) continue;
    OFFLOAD_TRY(parse_device(device, &term));
    if (selector->count == OFFLOAD_MAX_SELECTOR_TERMS)
      return offload_fail(OFFLOAD_INVALID, "more than %d terms", OFFLOAD_MAX_SELECTOR_TERMS);
    selector->terms[selector->count++] = term;
  }
  return selector->count > before ? OFFLOAD_OK : refuse("no device after the colon in", filter);
}

offload_status offload_parse_selector(const char *text, offload_selector *selector) {
  selector->count = 0;
  for (piece rest = {text, text ? strlen(text) : 0}; rest.text;) {
    piece filter = take(&rest, ';');
    if (filter.length && parse_filter(filter, selector) != OFFLOAD_OK)
      return offload_fail(OFFLOAD_INVALID, "bad device selector '%.200s': %s", text,
                          offload_error_message());
  }
  return OFFLOAD_OK;
}

static bool names_backend(const offload_selector_term *term, const offload_plugin *plugin) {
  return !term->backend || strcmp(term->backend, plugin->name) == 0;
}

static bool term_matches(const offload_selector_term *term, const offload_hardware *hardware) {
  const offload_device_info *info = &hardware->info;
  if (!names_backend(term, hardware->plugin) || term->depth != info->depth) return false;
  for (uint32_t i = 0; i < term->depth; i++)
    if (term->path[i] != OFFLOAD_ANY && term->path[i] != info->path[i]) return false;
  return term->type == OFFLOAD_ANY || term->type == (int)info->type;
}

static bool accepts_all(const offload_selector *selector) {
  return selector->count == 0 || selector->terms[0].discards;
}

static bool matches(const offload_selector *selector, const offload_hardware *hardware) {
  bool accepted = accepts_all(selector) && hardware->info.depth == 1;
  for (size_t i = 0; i < selector->count; i++)
    if (term_matches(&selector->terms[i], hardware)) accepted = !selector->terms[i].discards;
  return accepted;
}

/* Whether a plugin's CPUs, or its other devices, could match; judged without starting it. */
static bool might_match(const offload_selector *selector, const offload_plugin *plugin, bool cpus) {
  bool possible = accepts_all(selector);
  for (size_t i = 0; i < selector->count; i++) {
    const offload_selector_term *term = &selector->terms[i];
    if (!names_backend(term, plugin)) continue;
    if (term->type != OFFLOAD_ANY && (term->type == OFFLOAD_CPU) != cpus) continue;
    if (!term->discards)
      possible = true;
    else if (term->depth == 1 && term->path[0] == OFFLOAD_ANY &&
             (cpus || term->type == OFFLOAD_ANY))
      return false;
  }
  return possible;
}

typedef struct search {
  offload_selector wanted, visible;
  offload_runtime *runtime;
  offload_device_list *found;
  size_t limit;
} search;

static offload_status begin_search(search *s, const char *text) {
  OFFLOAD_TRY(offload_parse_selector(text, &s->wanted));
  if (offload_parse_selector(getenv("ONEAPI_DEVICE_SELECTOR"), &s->visible) != OFFLOAD_OK)
    return offload_fail(OFFLOAD_INVALID, "ONEAPI_DEVICE_SELECTOR: %s", offload_error_message());
  return OFFLOAD_OK;
}

static bool is_wanted(const search *s, const offload_backend *backend, bool cpus) {
  return (cpus ? backend->cpus : backend->gpus) && might_match(&s->wanted, backend->plugin, cpus);
}

static bool is_limited(const search *s, const offload_backend *backend) {
  return s->visible.count && !backend->own;
}

static bool is_hidden(const search *s, const offload_backend *backend, bool cpus) {
  return is_limited(s, backend) && !might_match(&s->visible, backend->plugin, cpus);
}

static offload_status search_driver(search *s, offload_driver *driver, bool cpus) {
  const offload_backend *backend = &driver->backend;
  if (!is_wanted(s, backend, cpus) || is_hidden(s, backend, cpus) ||
      offload_driver_start(driver) != OFFLOAD_OK)
    return OFFLOAD_OK;
  bool limited = is_limited(s, backend);
  for (uint32_t i = 0; i < driver->count && s->found->count < s->limit; i++) {
    offload_hardware *hardware = &driver->hardware[i];
    if ((hardware->info.type == OFFLOAD_CPU) != cpus ||
        (limited && !matches(&s->visible, hardware)))
      continue;
    /* A sub-device that the variable shows stands as a root. */
    if (!(limited && s->wanted.count == 0) && !matches(&s->wanted, hardware)) continue;
    OFFLOAD_TRY(offload_device_get(s->runtime, hardware, &s->found->items[s->found->count]));
    s->found->count++;
  }
  return OFFLOAD_OK;
}

static offload_status run_search(search *s) {
  enum { GPUS, OWN_CPUS, OTHER_CPUS };
  size_t count;
  offload_driver *drivers = offload_drivers(&count);
  for (int pass = GPUS; pass <= OTHER_CPUS; pass++)
    for (size_t i = 0; i < count && s->found->count < s->limit; i++)
      if (pass == GPUS || drivers[i].backend.own == (pass == OWN_CPUS))
        OFFLOAD_TRY(search_driver(s, &drivers[i], pass != GPUS));
  return OFFLOAD_OK;
}

offload_status offload_select_all(offload_runtime *runtime, const char *text,
                                  offload_device_list *devices) {
  search s = {.runtime = runtime, .found = devices, .limit = OFFLOAD_LENGTH(devices->items)};
  devices->count = 0;
  OFFLOAD_TRY(begin_search(&s, text));
  return run_search(&s);
}

static offload_status explain_absence(const search *s, const char *text) {
  char reasons[4096] = "";
  size_t count;
  offload_driver *drivers = offload_drivers(&count);
  for (size_t i = 0; i < count; i++) {
    const offload_backend *backend = &drivers[i].backend;
    bool gpus = is_wanted(s, backend, false), cpus = is_wanted(s, backend, true);
    if (!gpus && !cpus) continue;
    if ((!gpus || is_hidden(s, backend, false)) && (!cpus || is_hidden(s, backend, true))) {
      offload_fail(OFFLOAD_NOT_FOUND, "hidden by ONEAPI_DEVICE_SELECTOR");
    } else if (offload_driver_start(&drivers[i]) == OFFLOAD_OK) {
      offload_fail(OFFLOAD_NOT_FOUND, "it has only");
      for (uint32_t j = 0; j < drivers[i].count; j++)
        offload_fail(OFFLOAD_NOT_FOUND, "%s %s (%s)", offload_error_message(),
                     drivers[i].hardware[j].id,
                     offload_device_type_name(drivers[i].hardware[j].info.type));
      if (is_limited(s, backend))
        offload_fail(OFFLOAD_NOT_FOUND, "%s, and ONEAPI_DEVICE_SELECTOR is set",
                     offload_error_message());
    }
    size_t length = strlen(reasons);
    snprintf(reasons + length, sizeof reasons - length, "\n  %s: %s", backend->plugin->name,
             offload_error_message());
  }
  return offload_fail(OFFLOAD_NOT_FOUND, "no device matches '%.200s'%s", text && *text ? text : "*",
                      reasons);
}

offload_status offload_select_first(offload_runtime *runtime, const char *text,
                                    offload_device **device) {
  const char *chosen = text ? text : getenv("OFFLOAD_DEVICE");
  offload_device_list found = {0};
  search s = {.runtime = runtime, .found = &found, .limit = 1};
  offload_status status = begin_search(&s, chosen);
  if (status == OFFLOAD_OK) status = run_search(&s);
  if (status == OFFLOAD_OK && found.count)
    *device = found.items[0];
  else if (status == OFFLOAD_OK)
    status = explain_absence(&s, chosen);
  if (status != OFFLOAD_OK && !text && chosen)
    return offload_fail(status, "OFFLOAD_DEVICE: %s", offload_error_message());
  return status;
}
