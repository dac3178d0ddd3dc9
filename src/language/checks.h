/* What offload-cc tells the core about a kernel's accesses to memory. */
#ifndef OFFLOAD_LANGUAGE_CHECKS_H
#define OFFLOAD_LANGUAGE_CHECKS_H

#include "base/buffer.h"
#include "base/list.h"

typedef enum offload_site_kind {
  OFFLOAD_PARAMETER_SITE,  /* the pointer comes from a parameter of the kernel */
  OFFLOAD_VARIABLE_SITE,   /* from a variable of the program, or a local or private one */
  OFFLOAD_STRAY_SITE,      /* from neither: it is null, or was made from a number */
  OFFLOAD_MISALIGNED_SITE, /* from either, and its address is no multiple of `element_size` */
  OFFLOAD_IMAGE_SITE       /* from a parameter that is an image */
} offload_site_kind;

/* One access in the source, to one object. An access whose pointer may come from several objects
 * has a site for each. */
typedef struct offload_site {
  const char *file; /* empty if it is not known */
  uint32_t line;    /* 0 if it is not known */
  offload_site_kind kind;
  const char *name;      /* of the parameter or variable; may be empty */
  uint32_t element_size; /* the unit of an error's index and size, in bytes */
  bool writes;
} offload_site;

/* Starts zeroed, and owns all that it points to. */
typedef struct offload_checks {
  bool guarded; /* the image that comes with this makes no access that is not checked or proved */
  bool judged;  /* each launch is proved, checked or refused, as the summary says */
  OFFLOAD_LIST(offload_site) sites;
  offload_buffer summary; /* see summary.h; may be empty */
} offload_checks;

/* Gives the number of an equal site, which is a new copy if there was none. */
offload_status offload_checks_add_site(offload_checks *checks, const offload_site *site,
                                       uint32_t *number);

void offload_checks_write(const offload_checks *checks, offload_buffer *buffer);

/* These fill in empty checks, which the caller frees whatever the outcome. */
offload_status offload_checks_read(offload_checks *checks, offload_reader *reader);
offload_status offload_checks_copy(offload_checks *checks, const offload_checks *from);
void offload_checks_free(offload_checks *checks);

/* How many of the signature's parameters come before the hidden ones of status_layout.h. */
uint32_t offload_own_parameter_count(const offload_signature *signature);

#endif
