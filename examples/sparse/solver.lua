-- Jacobi-preconditioned conjugate gradients in f64, as a graph that loops on the device.
--
-- An iteration is two kernels, one for each of the method's two global sums. Each group leaves
-- its part of a sum in an array, and every group of the next kernel adds the parts up. So there
-- are no atomics, and a solve gives the same bits every time.
local offload = require "offload"

local SOURCE <const> = [=[
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define IN_GROUPS_OF(size) __attribute__((reqd_work_group_size(size, 1, 1)))

/* No kernel reads a field that it writes, except in the one work-item that writes it. These kernels
 * are so short that latency rules: they read the state before any barrier, and unroll nothing. */
typedef struct {
  double iterations, previous_rho, update_parts; /* written by `begin` and `update` */
  double rho, squared_residual, product_parts;   /* written by the products */
} State;

/* Gives every work-item the sum of `value` over its group of `width`. */
static double2 group_sum(double2 value, local double2 *cells, int width) {
  if (width == 1) return value;
  int me = get_local_id(0);
  cells[me] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int reach = width / 2; reach > 0; reach /= 2) {
    if (me < reach) cells[me] += cells[me + reach];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  value = cells[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  return value;
}

/* `parts` has room for at least `width`, so that the first load need not wait for `count`. */
static double2 total(global const double2 *parts, int count, local double2 *cells, int width) {
  int me = get_local_id(0);
  double2 first = parts[me], sum = 0;
#pragma nounroll
  for (int i = me + width; i < count; i += width) sum += parts[i];
  return group_sum(sum + select((double2)0, first, (long2)-(me < count)), cells, width);
}

/* This group's rows, from .x up to .y; none once the solve has stopped. */
static int2 my_rows(int n, bool running) {
  uint groups = get_num_groups(0), share = (n + groups - 1) / groups;
  int first = get_group_id(0) * share;
  return (int2)(first, running ? min(first + (int)share, n) : first);
}

IN_GROUPS_OF(GROUP)
kernel void begin(int n, global State *state, global double2 *update_parts,
                  global const double *inverse_diagonal, global const double *r, global double *z,
                  global double *p, global double *q, global double *x) {
  local double2 cells[GROUP];
  int2 rows = my_rows(n, true);
  double2 sums = 0;
#pragma nounroll
  for (int i = rows.x + get_local_id(0); i < rows.y; i += GROUP) {
    z[i] = r[i] * inverse_diagonal[i];
    p[i] = q[i] = x[i] = 0;
    sums += r[i] * (double2)(z[i], r[i]);
  }
  sums = group_sum(sums, cells, GROUP);
  if (get_local_id(0) == 0) update_parts[get_group_id(0)] = sums;
  /* An infinite previous_rho makes the first beta zero. */
  if (get_global_id(0) == 0) *state = (State){0, INFINITY, get_num_groups(0), 0, 0, 0};
}

/* Both products turn the direction, p = z + beta p, and keep q = A p as q = A z + beta q. That
 * form needs no other row's p, so it takes no kernel of its own. */
#define PRODUCT_PARAMETERS                                                                      \
  int n, double threshold, int pause, global int *running, global State *state,                 \
  global const double2 *update_parts, global double2 *product_parts,                            \
  global const int *restrict starts, global const int *restrict columns,                        \
  global const double *restrict values, global const double *restrict z,                        \
  global double *restrict p, global double *restrict q

/* The convergence test, which every work-item makes alike. A NaN stops the solve too. */
static bool test(double2 sums, double threshold, bool paused, global int *running, global State *state) {
  bool going = sums.y > threshold && !paused;
  if (get_global_id(0) == 0) {
    *running = going;
    state->rho = sums.x;
    state->squared_residual = sums.y;
    state->product_parts = get_num_groups(0);
  }
  return going;
}

IN_GROUPS_OF(GROUP)
kernel void item_per_row(PRODUCT_PARAMETERS) {
  local double2 cells[GROUP];
  double previous_rho = state->previous_rho;
  bool paused = state->iterations >= pause;
  double2 sums = total(update_parts, state->update_parts, cells, GROUP);
  int2 rows = my_rows(n, test(sums, threshold, paused, running, state));
  double beta = sums.x / previous_rho, curvature = 0;
#pragma nounroll
  for (int i = rows.x + get_local_id(0); i < rows.y; i += GROUP) {
    /* Four sums at once, so that each addition need not wait for the one before. */
    double sum = 0, sum1 = 0, sum2 = 0, sum3 = 0;
    int k = starts[i], end = starts[i + 1];
#pragma nounroll
    for (; k + 4 <= end; k += 4) {
      sum += values[k] * z[columns[k]];
      sum1 += values[k + 1] * z[columns[k + 1]];
      sum2 += values[k + 2] * z[columns[k + 2]];
      sum3 += values[k + 3] * z[columns[k + 3]];
    }
#pragma nounroll
    for (; k < end; k++) sum += values[k] * z[columns[k]];
    sum = (sum + sum1) + (sum2 + sum3);
    p[i] = z[i] + beta * p[i];
    q[i] = sum + beta * q[i];
    curvature += p[i] * q[i];
  }
  sums = group_sum((double2)(curvature, 0), cells, GROUP);
  if (get_local_id(0) == 0) product_parts[get_group_id(0)] = sums;
}

IN_GROUPS_OF(ROW_GROUP)
kernel void group_per_row(PRODUCT_PARAMETERS) {
  local double2 cells[ROW_GROUP];
  double previous_rho = state->previous_rho;
  bool paused = state->iterations >= pause;
  double2 sums = total(update_parts, state->update_parts, cells, ROW_GROUP);
  int2 rows = my_rows(n, test(sums, threshold, paused, running, state));
  double beta = sums.x / previous_rho, curvature = 0;
  for (int i = rows.x; i < rows.y; i++) {
    double sum = 0;
    for (int k = starts[i] + get_local_id(0); k < starts[i + 1]; k += ROW_GROUP)
      sum += values[k] * z[columns[k]];
    sum = group_sum((double2)(sum, 0), cells, ROW_GROUP).x;
    if (get_local_id(0) == 0) {
      p[i] = z[i] + beta * p[i];
      q[i] = sum + beta * q[i];
      curvature += p[i] * q[i];
    }
  }
  if (get_local_id(0) == 0) product_parts[get_group_id(0)] = (double2)(curvature, 0);
}

/* Steps along p, and leaves the parts of r.z and r.r. */
IN_GROUPS_OF(GROUP)
kernel void update(int n, global const int *running, global State *state,
                   global const double2 *product_parts, global double2 *update_parts,
                   global const double *restrict inverse_diagonal, global const double *restrict p,
                   global const double *restrict q, global double *restrict x,
                   global double *restrict r, global double *restrict z) {
  local double2 cells[GROUP];
  bool going = *running;
  double rho = state->rho;
  double alpha = rho / total(product_parts, state->product_parts, cells, GROUP).x;
  int2 rows = my_rows(n, going);
  double2 sums = 0;
#pragma nounroll
  for (int i = rows.x + get_local_id(0); i < rows.y; i += GROUP) {
    x[i] += alpha * p[i];
    r[i] -= alpha * q[i];
    z[i] = r[i] * inverse_diagonal[i];
    sums += r[i] * (double2)(z[i], r[i]);
  }
  sums = group_sum(sums, cells, GROUP);
  if (going && get_local_id(0) == 0) update_parts[get_group_id(0)] = sums;
  if (going && get_global_id(0) == 0) {
    state->previous_rho = rho;
    state->iterations++;
  }
}
]=]

-- Places in the kernels' State.
local ITERATIONS <const>, SQUARED_RESIDUAL <const>, STATE_FIELDS <const> = 1, 5, 6

---How the rows are shared out. A GPU wants a work-item for every row; a CPU does best when each
---of a few work-items takes a long run of rows, with no barrier.
---@param device offload.Device
---@param matrix sparse.Matrix
---@param limit integer the most work-items in a group
---@return table vectors the range of `begin` and `update`
---@return table by_item that of `item_per_row`
---@return table by_group that of `group_per_row`
local function plan(device, matrix, limit)
  local function range(work, per_group, most, group)
    while group > limit do group = group // 2 end
    return { math.min((work + per_group - 1) // per_group, most) * group, group = group }
  end
  local n, entries = matrix.size, #matrix.values
  if device.type == "gpu" then return range(n, 256, 1024, 256), range(n, 256, 1024, 256), range(n, 1, 2048, 32) end
  -- With the same groups in every kernel, each core keeps its rows in its cache.
  local cores = device:info().compute_units
  return range(entries, 4096, cores, 1), range(entries, 4096, cores, 1), range(entries, 4096, cores, 4)
end

---Builds the kernels for a plan. A kernel may allow smaller groups than its device does, and tells
---that only once it is built.
---@param device offload.Device
---@param matrix sparse.Matrix
---@param limit integer
---@return offload.Program program
---@return table vectors
---@return table by_item
---@return table by_group
local function build(device, matrix, limit)
  local vectors, by_item, by_group = plan(device, matrix, limit)
  local program = device:program(SOURCE, { defines = { GROUP = vectors.group, ROW_GROUP = by_group.group } })
  for name, range in pairs { begin = vectors, update = vectors, item_per_row = by_item, group_per_row = by_group } do
    local allowed = program[name].max_group
    if allowed > 0 and allowed < range.group then return build(device, matrix, allowed) end
  end
  return program, vectors, by_item, by_group
end

local function groups_in(range) return range[1] // range.group end

---@class sparse.Solver
---@field product offload.Choice the two sparse products
---@field graph offload.Graph iterates until convergence or a pause
---@field private threshold offload.Param the squared residual to reach
---@field private pause offload.Param the iteration to stop at
---@field private state offload.Array
---@field private x offload.Array
---@field private load fun(b: number[])
---@field private scale number what the right-hand side was divided by
---@field private norm number of the scaled right-hand side
local Solver = {}
Solver.__index = Solver

---The alternatives of `product`, in order.
Solver.PRODUCTS = { "item per row", "group per row" }

---Uploads the matrix, whose diagonal must have no zero, and captures the graph.
---@param device offload.Device
---@param matrix sparse.Matrix
---@return sparse.Solver
function Solver.new(device, matrix)
  local n, program, vectors, by_item, by_group = matrix.size, build(device, matrix, device:info().max_group)

  local starts, columns = device:array(matrix.starts, "i32"), device:array(matrix.columns, "i32")
  local values, inverses = device:array(matrix.values, "f64"), {}
  for row, value in ipairs(matrix.diagonal) do inverses[row] = 1 / value end
  local inverse_diagonal = device:array(inverses, "f64")

  local function doubles(count) return device:zeros(count, "f64") end
  local x, r, z, p, q = doubles(n), doubles(n), doubles(n), doubles(n), doubles(n)
  local room = math.max(groups_in(vectors), groups_in(by_item), groups_in(by_group), vectors.group, by_group.group)
  local update_parts, product_parts = doubles(2 * room), doubles(2 * room)
  local state, running = doubles(STATE_FIELDS), device:zeros(1, "i32")
  local threshold, pause = offload.param(0.0), offload.param(1)

  local function alternative(index, kernel, range)
    return {
      name = Solver.PRODUCTS[index], kernel, range,
      n, threshold, pause, running, state, update_parts, product_parts, starts, columns, values, z, p, q,
    }
  end
  local product = offload.choice {
    alternative(1, program.item_per_row, by_item),
    alternative(2, program.group_per_row, by_group),
  }
  -- Testing the loop's flag costs about an iteration, or several where the host has to read it. So
  -- a trip holds many; those that come after convergence change nothing.
  local iterations_per_trip = device:has "native_loops" and 8 or 32
  local graph = device:graph(function(g)
    running:fill(1)
    g:loop(running, function()
      for _ = 1, iterations_per_trip do
        product()
        program.update(vectors, n, running, state, product_parts, update_parts, inverse_diagonal, p, q, x, r, z)
      end
    end)
  end)

  local function load(b)
    r:write(b)
    program.begin(vectors, n, state, update_parts, inverse_diagonal, r, z, p, q, x)
  end
  return setmetatable({
    product = product, graph = graph, threshold = threshold, pause = pause, state = state, x = x, load = load,
  }, Solver)
end

---Starts a solve of A x = b from x = 0.
---@param b number[]
---@param tolerance number the relative residual to reach
function Solver:start(b, tolerance)
  -- Scaling by a power of two is exact, and keeps the squares from overflowing or vanishing.
  local largest, scaled, squares = 0.0, {}, 0.0
  for _, value in ipairs(b) do largest = math.max(largest, math.abs(value)) end
  self.scale = largest > 0 and 2.0 ^ math.min(math.floor(math.log(largest, 2)), 1023) or 1.0
  for row, value in ipairs(b) do
    scaled[row] = value / self.scale
    squares = squares + scaled[row] ^ 2
  end
  self.norm = largest > 0 and math.sqrt(squares) or 1.0
  self.threshold:set(tolerance ^ 2 * squares)
  self.load(scaled)
end

---Iterates until the solve converges or breaks down, or has made `limit` iterations in all.
---@param limit integer
---@return integer iterations so far
---@return number residual relative, as the method carries it
function Solver:advance(limit)
  self.pause:set(limit)
  self.graph:run()
  local state = self.state:totable()
  return math.floor(state[ITERATIONS]), math.sqrt(state[SQUARED_RESIDUAL]) / self.norm
end

---@return number[] x
function Solver:solution()
  local x = self.x:totable()
  for row, value in ipairs(x) do x[row] = value * self.scale end
  return x
end

return Solver
