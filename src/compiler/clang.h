/* The one call of clang's library. It exists where OFFLOAD_CLANG_RESOURCES is defined. */
#ifndef OFFLOAD_COMPILER_CLANG_H
#define OFFLOAD_COMPILER_CLANG_H

#include <llvm-c/Types.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Compiles `source`, which has a NUL after it, as `clang -cc1` would with these arguments.
 * Diagnostics go to standard error, and the result is NULL if any of them is an error. */
LLVMModuleRef offload_cc_call_clang(LLVMContextRef context, const char *const *arguments,
                                    size_t count, const char *source, size_t size);

/* Ends the process, as passing any cap does, if the header is too large. */
void offload_cc_check_header(const char *path, uint64_t size);

/* Counts a token that a macro has made, and ends the process likewise if there are too many. */
void offload_cc_count_macro_token(size_t length);

#ifdef __cplusplus
}
#endif
#endif
