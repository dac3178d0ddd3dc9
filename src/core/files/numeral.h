/* Numbers as people and spreadsheets write them in a table's cells. */
#ifndef OFFLOAD_CORE_FILES_NUMERAL_H
#define OFFLOAD_CORE_FILES_NUMERAL_H

#include "core/memory/number.h"

typedef struct offload_numeral {
  double real;    /* correctly rounded */
  uint64_t whole; /* the size of `real`, exactly, if `is_whole` */
  bool is_whole;
} offload_numeral;

/* Reads all of the text, where `decimal` is '.' or ','. The other of those two, a space or an
 * apostrophe may stand between thousands. NaN and infinity are read by name, and R's NA is NaN. */
bool offload_read_numeral(const char *text, size_t size, char decimal, offload_numeral *numeral);

/* As offload_store_number, with all 64 bits of a whole number. */
offload_status offload_store_numeral(offload_type type, offload_numeral numeral, void *to);

#endif
