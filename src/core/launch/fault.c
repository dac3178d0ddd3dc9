#include "core/launch/fault.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/launch/proof.h"
#include "core/program/recipe.h"

/* A launch's number has three parts. From the top they are the number of its variant, its place
 * among the variant's counted from 1, and a serial number that tells it from its queue's others. */
enum { VARIANT_SHIFT = 32, SERIAL_MASK = (1 << OFFLOAD_PLACE_SHIFT) - 1 };

char offload_no_function;

/* ---- Words ---- */

static void add_item(offload_buffer *text, const offload_fault_record *fault) {
  const unsigned long *item = fault->item;
  if (item[2])
    offload_buffer_print(text, "(%lu, %lu, %lu)", item[0], item[1], item[2]);
  else if (item[1])
    offload_buffer_print(text, "(%lu, %lu)", item[0], item[1]);
  else
    offload_buffer_print(text, "%lu", item[0]);
}

static void add_access(offload_buffer *text, const offload_site *site,
                       const offload_fault_record *fault) {
  if (site->kind == OFFLOAD_MISALIGNED_SITE) {
    offload_buffer_print(text, "byte %ld of %s is not aligned to %u bytes", fault->offset,
                         site->name[0] ? site->name : "an array", site->element_size);
    return;
  }
  if (site->kind == OFFLOAD_IMAGE_SITE) {
    offload_buffer_print(text, "a pixel outside the image '%s'", site->name);
    return;
  }
  if (site->kind != OFFLOAD_PARAMETER_SITE && site->kind != OFFLOAD_VARIABLE_SITE) {
    offload_buffer_print(text, "through a pointer that is null or points to no array");
    return;
  }
  long unit = site->element_size, index = fault->offset / unit - (fault->offset % unit < 0);
  unsigned long count = fault->size / site->element_size;
  /* A wide access that begins inside is named by its first element outside. */
  if (index >= 0 && (unsigned long)index < count) index = (long)count;
  if (site->name[0])
    offload_buffer_print(text, "%s[%ld]", site->name, index);
  else
    offload_buffer_print(text, "index %ld", index);
  offload_buffer_print(text, " of %lu element%s", count, count == 1 ? "" : "s");
}

static void add_site(offload_buffer *text, const char *kernel, const offload_site *site,
                     const offload_fault_record *fault) {
  offload_buffer_print(text, "kernel '%s' %s %s", kernel, site->writes ? "wrote" : "read",
                       site->kind == OFFLOAD_MISALIGNED_SITE ? "through a misaligned pointer"
                                                             : "out of bounds");
  if (site->line) offload_buffer_print(text, " at %s:%u", site->file, site->line);
  offload_buffer_print(text, ": ");
  add_access(text, site, fault);
  offload_buffer_print(text, ", in work-item ");
  add_item(text, fault);
}

/* Fills in a message of generated source; see language/status.cl. */
static void add_message(offload_buffer *text, const char *next, const offload_fault_record *fault) {
  static const char keys[] = "12xyz";
  const long values[] = {fault->offset, (long)fault->size, (long)fault->item[0] + 1,
                         (long)fault->item[1] + 1, (long)fault->item[2] + 1};
  for (; *next && *next != '\n'; next++) {
    const char *key = next[0] == '{' && next[1] && next[2] == '}' ? strchr(keys, next[1]) : NULL;
    if (key)
      offload_buffer_print(text, "%ld", values[key - keys]);
    else
      offload_buffer_add(text, next, 1);
    next += key ? 2 : next[0] == '{' && next[1] == '{';
  }
}

static const char *find_message(const offload_recipe *recipe, unsigned long site) {
  char start[48];
  int length = snprintf(start, sizeof start,
                        OFFLOAD_MESSAGE_MARK "%lu: ", site - OFFLOAD_FIRST_MESSAGE_SITE);
  const char *found = offload_recipe_is_source(recipe) ? strstr(recipe->bytes.bytes, start) : NULL;
  return found ? found + length : NULL;
}

/* Code that is not checked may have written anything, so the record is not trusted. */
static void describe_fault(offload_runtime *runtime, const offload_fault_record *fault) {
  const offload_variant *variant =
      offload_variant_numbered(runtime, (uint32_t)(fault->launch >> VARIANT_SHIFT));
  size_t place = (fault->launch >> OFFLOAD_PLACE_SHIFT & OFFLOAD_MAX_PLACES) - 1;
  offload_fused_part culprit = {0};
  if (variant) culprit = (offload_fused_part){variant->signature->name, variant->code->recipe};
  if (variant && place < variant->code->parts.count) culprit = variant->code->parts.items[place];
  const char *own = culprit.recipe ? find_message(culprit.recipe, fault->site) : NULL;
  offload_buffer text = {0};
  bool has_site = !own && variant && fault->site < variant->checks->sites.count,
       asks_place = own && strncmp(own, "{@}", 3) == 0;
  runtime->fault.has_place = has_site || asks_place ? place < variant->places.count : own != NULL;
  if ((has_site || asks_place) && runtime->fault.has_place)
    offload_buffer_print(&text, "%s:%d: ", variant->places.items[place].script,
                         variant->places.items[place].line);
  if (own) {
    add_message(&text, own + (asks_place ? 3 : 0), fault);
  } else if (has_site) {
    add_site(&text, culprit.kernel, &variant->checks->sites.items[fault->site], fault);
  }
  snprintf(runtime->fault.text, sizeof runtime->fault.text, "%s",
           text.size ? text.bytes : "a kernel went out of bounds");
  offload_buffer_free(&text);
}

offload_status offload_refuse_launch(const offload_launch *launch, offload_kernel *kernel) {
  offload_fault_record fault = {.site = UINT64_MAX};
  offload_prove(kernel, &launch->range, launch->arguments, &fault);
  const char *name = kernel->signature->name;
  if (fault.site >= kernel->checks->sites.count)
    return offload_fail(OFFLOAD_INVALID, "kernel '%s' would go out of bounds", name);
  offload_buffer text = {0};
  add_site(&text, name, &kernel->checks->sites.items[fault.site], &fault);
  offload_status status = offload_buffer_status(&text);
  if (status == OFFLOAD_OK) status = offload_fail(OFFLOAD_INVALID, "%s", text.bytes);
  offload_buffer_free(&text);
  return status;
}

/* ---- Hidden arguments ---- */

void offload_set_hidden_arguments(const offload_kernel *kernel, const offload_variant *variant,
                                  unsigned char *arguments) {
  const offload_signature *signature = variant->signature;
  uint32_t own = kernel->signature->parameter_count;
  uint64_t *next = (uint64_t *)(arguments + signature->parameters[own + 1].offset);
  *next++ = (uint64_t)variant->number << VARIANT_SHIFT;
  for (uint32_t i = 0; i < own && signature->parameter_count > own + 2; i++) {
    const offload_parameter *parameter = &signature->parameters[i];
    if (parameter->space == OFFLOAD_LOCAL_POINTER)
      *next++ = *(const uint64_t *)(arguments + parameter->offset);
    else if (parameter->space != OFFLOAD_BY_VALUE)
      *next++ = offload_argument_span(parameter, arguments)->size;
  }
}

static uint64_t *number_of(const offload_launch *launch, const offload_kernel *kernel) {
  const offload_parameter *status =
      &launch->signature->parameters[kernel->signature->parameter_count];
  return (uint64_t *)(launch->arguments + status[1].offset);
}

/* A launch that finds no room for its place goes without. */
void offload_set_place(const offload_launch *launch, const offload_kernel *kernel,
                       const char *script, int line) {
  offload_variant *variant = (offload_variant *)offload_variant_of(launch, kernel);
  variant->placed_launches++;
  size_t at = 0;
  while (at < variant->places.count && (variant->places.items[at].line != line ||
                                        strcmp(variant->places.items[at].script, script) != 0))
    at++;
  if (at == variant->places.count) {
    offload_script_place place = {.line = line};
    snprintf(place.script, sizeof place.script, "%s", script);
    if (at == OFFLOAD_MAX_PLACES || OFFLOAD_APPEND(&variant->places, place)) return;
  }
  *number_of(launch, kernel) |= (at + 1) << OFFLOAD_PLACE_SHIFT;
}

offload_status offload_attach_status(offload_queue *queue, const offload_launch *launch,
                                     const offload_kernel *kernel) {
  OFFLOAD_TRY(offload_monitor_provide(queue));
  queue->device->runtime->describe_fault = describe_fault;
  uint64_t *number = number_of(launch, kernel);
  ((offload_span *)number)[-1] = offload_monitor_span(queue->monitor);
  *number = (*number & ~(uint64_t)SERIAL_MASK) | (++queue->monitor->serial & SERIAL_MASK);
  return OFFLOAD_OK;
}
