"""The six kernels in Numba. Usage: numba_kernels.py host|cuda REPEATS N SIDE MATRIX BODIES"""
import math
import statistics
import sys
import time

import numba
import numpy
from numba import float32, prange

target = sys.argv[1]
repeats, n, side, matrix, count = map(int, sys.argv[2:])
TILE = 16


def on_cpu():
    """A CPU has no groups in Numba, so the reduction and the product are the loops that suit it."""
    parallel = numba.njit(parallel=True)

    @parallel
    def triad(a, b, c, scale):
        for i in prange(len(a)):
            a[i] = b[i] + scale * c[i]

    @parallel
    def stencil(u, v):
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                v[i, j] = float32(0.2) * (u[i, j] + u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])

    @parallel
    def exp_sin(x, y):
        for i in prange(len(x)):
            y[i] = math.exp(-x[i]) * math.sin(x[i])

    @parallel
    def reduce(x, sums):
        for block in prange(len(x) // 256):
            total = float32(0)
            for k in range(256):
                total += x[block * 256 + k]
            sums[block] = total

    @parallel
    def product(a, b, c):
        for row in prange(len(a)):
            c[row] = 0
            for k in range(len(b)):
                for column in range(b.shape[1]):
                    c[row, column] += a[row, k] * b[k, column]

    @parallel
    def nbody(bodies, accelerations):
        for i in prange(len(bodies)):
            ax = ay = az = float32(0)
            for j in range(len(bodies)):
                dx, dy, dz = bodies[j, 0] - bodies[i, 0], bodies[j, 1] - bodies[i, 1], bodies[j, 2] - bodies[i, 2]
                inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(0.01))
                pull = bodies[j, 3] * inverse * inverse * inverse
                ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
            accelerations[i, 0], accelerations[i, 1], accelerations[i, 2], accelerations[i, 3] = ax, ay, az, 0

    return (triad, stencil, exp_sin, reduce, product, nbody), lambda array: array, lambda: None


def on_cuda():
    # numba-cuda names this function, which the newest NumPy has dropped.
    vars(numpy).setdefault("row_stack", lambda arrays: numpy.vstack(arrays))
    from numba import cuda

    @cuda.jit
    def triad(a, b, c, scale):
        i = cuda.grid(1)
        a[i] = b[i] + scale * c[i]

    @cuda.jit
    def stencil(u, v):
        j, i = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            v[i, j] = float32(0.2) * (u[i, j] + u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])

    @cuda.jit
    def exp_sin(x, y):
        i = cuda.grid(1)
        y[i] = math.exp(-x[i]) * math.sin(x[i])

    @cuda.jit
    def reduce(x, sums):
        partial, lane = cuda.shared.array(256, float32), cuda.threadIdx.x
        partial[lane] = x[cuda.grid(1)]
        cuda.syncthreads()
        step = cuda.blockDim.x // 2
        while step > 0:
            if lane < step:
                partial[lane] += partial[lane + step]
            cuda.syncthreads()
            step //= 2
        if lane == 0:
            sums[cuda.blockIdx.x] = partial[0]

    @cuda.jit
    def product(a, b, c):
        a_tile, b_tile = cuda.shared.array((TILE, TILE), float32), cuda.shared.array((TILE, TILE), float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        column, row = cuda.grid(2)
        total = float32(0)
        for start in range(0, len(b), TILE):
            a_tile[y, x], b_tile[y, x] = a[row, start + x], b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += a_tile[y, k] * b_tile[k, x]
            cuda.syncthreads()
        c[row, column] = total

    @cuda.jit
    def nbody(bodies, accelerations):
        i = cuda.grid(1)
        x, y, z = bodies[i, 0], bodies[i, 1], bodies[i, 2]
        ax = ay = az = float32(0)
        for j in range(len(bodies)):
            dx, dy, dz = bodies[j, 0] - x, bodies[j, 1] - y, bodies[j, 2] - z
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(0.01))
            pull = bodies[j, 3] * inverse * inverse * inverse
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        accelerations[i, 0], accelerations[i, 1], accelerations[i, 2], accelerations[i, 3] = ax, ay, az, 0

    line, tiles = (n // 256, 256), ((matrix // TILE, matrix // TILE), (TILE, TILE))
    kernels = (triad[line], stencil[(side // 32, side // 8), (32, 8)], exp_sin[line], reduce[line], product[tiles],
               nbody[count // 256, 256])
    return kernels, cuda.to_device, cuda.synchronize


def median_seconds(work):
    samples = []
    for _ in range(8):
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        wait()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:]) / repeats


def view(array, rows, columns):
    return array[:rows * columns].reshape(rows, columns)


kernels, upload, wait = on_cuda() if target == "cuda" else on_cpu()
out, b, c = (upload(numpy.random.default_rng(seed).random(n, "f")) for seed in range(3))
cases = {
    "triad": (out, b, c, numpy.float32(3)),
    "stencil": (view(b, side, side), view(out, side, side)),
    "map": (b, out),
    "reduce": (b, out),
    "product": tuple(view(array, matrix, matrix) for array in (b, c, out)),
    "nbody": (view(b, count, 4), view(out, count, 4)),
}
began = time.perf_counter()
kernels[0](*cases["triad"])
wait()
print("first", time.perf_counter() - began)
for kernel, (name, arguments) in zip(kernels, cases.items()):
    print(name, median_seconds(lambda: kernel(*arguments)))
