/* Kernels whose indices come from memory, so that no launch can prove them in range. */

/* The matrix is in compressed rows. */
kernel void sparse(global const int *starts, global const int *columns, global const float *values,
                   global const float *x, global float *y) {
  int row = get_global_id(0);
  float sum = 0;
  for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
  y[row] = sum;
}

kernel void gather(global const float *from, global const int *indices, global float *to) {
  int i = get_global_id(0);
  to[i] = from[indices[i]];
}

kernel void histogram(global const int *keys, global int *counts) {
  atomic_inc(&counts[keys[get_global_id(0)]]);
}
