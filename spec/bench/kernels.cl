/* The six kernels by which code generation is judged, written as people write them. */

kernel void triad(global float *a, global const float *b, global const float *c, float scale) {
  size_t i = get_global_id(0);
  a[i] = b[i] + scale * c[i];
}

kernel void stencil(global const float *in, global float *out, int nx, int ny) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x > 0 && x < nx - 1 && y > 0 && y < ny - 1) {
    int i = y * nx + x;
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx]);
  }
}

kernel void map(global const float *in, global float *out) {
  size_t i = get_global_id(0);
  out[i] = exp(-in[i]) * sin(in[i]);
}

/* Groups of 256. */
kernel void reduce(global const float *in, global float *sums) {
  local float partial[256];
  int id = get_local_id(0);
  partial[id] = in[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int step = get_local_size(0) / 2; step > 0; step /= 2) {
    if (id < step) partial[id] += partial[id + step];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (id == 0) sums[get_group_id(0)] = partial[0];
}

#define TILE 16

/* Groups of TILE by TILE, and n a multiple of TILE. */
kernel void product(global const float *a, global const float *b, global float *c, int n) {
  local float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int x = get_local_id(0), y = get_local_id(1);
  int column = get_global_id(0), row = get_global_id(1);
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[row * n + column] = sum;
}

/* A body is its position and its mass. */
kernel void nbody(global const float4 *bodies, global float4 *accelerations, int n) {
  int i = get_global_id(0);
  float4 own = bodies[i];
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; j++) {
    float4 other = bodies[j];
    float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
    float inverse = rsqrt(dx * dx + dy * dy + dz * dz + 0.01f);
    float pull = other.w * inverse * inverse * inverse;
    ax += pull * dx;
    ay += pull * dy;
    az += pull * dz;
  }
  accelerations[i] = (float4)(ax, ay, az, 0);
}
