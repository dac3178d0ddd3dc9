/* Prints the CUDA plugin's own kernels as PTX. Usage: helpers ARCHITECTURE */
#include "plugins/cuda/helpers.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
  char *text =
      count == 2 ? offload_cuda_helpers_text((int)strtol(arguments[1], NULL, 10), true) : NULL;
  bool printed = text && fputs(text, stdout) >= 0;
  free(text);
  return printed ? EXIT_SUCCESS : EXIT_FAILURE;
}
