/* The kernels that gpu_cuda.c and gpu_cupy.py launch. */

extern "C" __global__ void add(float *y, const float *x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

extern "C" __global__ void subtract(float *y, const float *x, float a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] -= a * x[i];
}

/* The method of examples/sparse/solver.lua, with a thread for each row. */

#define GROUP 256

extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle,
                                                                      unsigned value);

struct State {
  double previous_rho, rho;
  int iterations, running;
};

struct Problem {
  State *state;
  double2 *update_parts, *product_parts;
  const int *starts, *columns;
  const double *values, *inverse_diagonal;
  double *x, *r, *z, *p, *q;
  double threshold;
  unsigned long long condition;
};

static __device__ double2 group_sum(double2 value) {
  __shared__ double2 cells[GROUP];
  int me = threadIdx.x;
  cells[me] = value;
  __syncthreads();
  for (int reach = GROUP / 2; reach > 0; reach /= 2) {
    if (me < reach)
      cells[me] = make_double2(cells[me].x + cells[me + reach].x, cells[me].y + cells[me + reach].y);
    __syncthreads();
  }
  value = cells[0];
  __syncthreads();
  return value;
}

static __device__ double2 total(const double2 *parts) {
  double2 sum = {0, 0};
  for (int i = threadIdx.x; i < gridDim.x; i += GROUP)
    sum = make_double2(sum.x + parts[i].x, sum.y + parts[i].y);
  return group_sum(sum);
}

extern "C" __global__ void begin(Problem s) {
  int i = blockIdx.x * GROUP + threadIdx.x;
  double r = 0;
  for (int k = s.starts[i]; k < s.starts[i + 1]; k++) r += s.values[k];
  double z = r * s.inverse_diagonal[i];
  s.r[i] = r;
  s.z[i] = z;
  s.p[i] = s.q[i] = s.x[i] = 0;
  double2 sums = group_sum(make_double2(r * z, r * r));
  if (threadIdx.x == 0) s.update_parts[blockIdx.x] = sums;
  if (i == 0) *s.state = {__longlong_as_double(0x7ff0000000000000), 0, 0, 1};
}

extern "C" __global__ void product(Problem s) {
  int i = blockIdx.x * GROUP + threadIdx.x;
  double2 sums = total(s.update_parts);
  bool running = sums.y > s.threshold;
  if (i == 0) {
    s.state->running = running;
    s.state->rho = sums.x;
    if (!running) cudaGraphSetConditional(s.condition, 0);
  }
  if (!running) return;
  double beta = sums.x / s.state->previous_rho, sum = 0;
  for (int k = __ldg(s.starts + i); k < __ldg(s.starts + i + 1); k++)
    sum += __ldg(s.values + k) * __ldg(s.z + __ldg(s.columns + k));
  double p = __ldg(s.z + i) + beta * s.p[i], q = sum + beta * s.q[i];
  s.p[i] = p;
  s.q[i] = q;
  sums = group_sum(make_double2(p * q, 0));
  if (threadIdx.x == 0) s.product_parts[blockIdx.x] = sums;
}

extern "C" __global__ void update(Problem s) {
  int i = blockIdx.x * GROUP + threadIdx.x;
  double alpha = s.state->rho / total(s.product_parts).x;
  if (!s.state->running) return;
  double x = s.x[i] + alpha * __ldg(s.p + i), r = s.r[i] - alpha * __ldg(s.q + i);
  double z = r * __ldg(s.inverse_diagonal + i);
  s.x[i] = x;
  s.r[i] = r;
  s.z[i] = z;
  double2 sums = group_sum(make_double2(r * z, r * r));
  if (threadIdx.x == 0) s.update_parts[blockIdx.x] = sums;
  if (i == 0) {
    s.state->previous_rho = s.state->rho;
    s.state->iterations++;
  }
}
