/* The OpenCL C with which generated source reports faults. */
#ifndef OFFLOAD_LANGUAGE_STATUS_SOURCE_H
#define OFFLOAD_LANGUAGE_STATUS_SOURCE_H

/* The text of status_layout.h, and that of status.cl, which follows it. */
const char *offload_status_layout_source(void);
const char *offload_status_functions_source(void);

#endif
