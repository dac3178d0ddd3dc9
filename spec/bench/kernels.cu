/* The kernels of kernels.cl in CUDA C. */

extern "C" __global__ void triad(float *a, const float *b, const float *c, float scale, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) a[i] = b[i] + scale * c[i];
}

extern "C" __global__ void stencil(const float *in, float *out, int nx, int ny) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x > 0 && x < nx - 1 && y > 0 && y < ny - 1) {
    int i = y * nx + x;
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx]);
  }
}

extern "C" __global__ void map(const float *in, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = expf(-in[i]) * sinf(in[i]);
}

extern "C" __global__ void reduce(const float *in, float *sums) {
  __shared__ float partial[256];
  int id = threadIdx.x;
  partial[id] = in[blockIdx.x * blockDim.x + id];
  __syncthreads();
  for (int step = blockDim.x / 2; step > 0; step /= 2) {
    if (id < step) partial[id] += partial[id + step];
    __syncthreads();
  }
  if (id == 0) sums[blockIdx.x] = partial[0];
}

__device__ float warp_sum(float x) {
  for (int distance = 16; distance > 0; distance /= 2) x += __shfl_down_sync(~0U, x, distance);
  return x;
}

extern "C" __global__ void collective(const float *in, float *sums) {
  __shared__ float partial[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float sum = warp_sum(in[blockIdx.x * blockDim.x + threadIdx.x]);
  if (lane == 0) partial[warp] = sum;
  __syncthreads();
  if (warp > 0) return;
  sum = warp_sum(lane < blockDim.x / 32 ? partial[lane] : 0);
  if (lane == 0) sums[blockIdx.x] = sum;
}

#define TILE 16

extern "C" __global__ void product(const float *a, const float *b, float *c, int n) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int x = threadIdx.x, y = threadIdx.y;
  int column = blockIdx.x * blockDim.x + x, row = blockIdx.y * blockDim.y + y;
  float sum = 0;
  for (int start = 0; start < n; start += TILE) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

extern "C" __global__ void nbody(const float4 *bodies, float4 *accelerations, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 own = bodies[i];
  float ax = 0, ay = 0, az = 0;
  for (int j = 0; j < n; j++) {
    float4 other = bodies[j];
    float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
    float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
    float pull = other.w * inverse * inverse * inverse;
    ax += pull * dx;
    ay += pull * dy;
    az += pull * dz;
  }
  accelerations[i] = make_float4(ax, ay, az, 0);
}
