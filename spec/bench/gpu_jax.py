"""An iteration of JAX's jitted cg, matrix-free, which is its fastest form.

Usage: gpu_jax.py SIDE ITERATIONS
"""
import os
import statistics
import sys
import time

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)
if jax.default_backend() != "gpu":
    sys.exit("JAX has no GPU")
side, iterations = map(int, sys.argv[1:])


def poisson(u):
    padded = jnp.pad(u, 1)
    return 4 * u - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


solve = jax.jit(lambda b: jax.scipy.sparse.linalg.cg(poisson, b, tol=1e-30, maxiter=iterations)[0])
right_side = poisson(jnp.ones((side, side)))
samples = []
for _ in range(10):
    start = time.perf_counter()
    solve(right_side).block_until_ready()
    samples.append(time.perf_counter() - start)
print("iteration", statistics.median(samples[1:]) / iterations)
