"""PyTorch's or NumPy's times for products.lua: products.py torch|numpy DTYPE:BATCHxMxKxN:FORM..."""
import math
import sys
import time

TYPES = {"f16": "float16", "f32": "float32", "f64": "float64"}

if sys.argv[1] == "torch":
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    multiply, wait = torch.matmul, torch.cuda.synchronize

    def random(shape, dtype):
        return torch.rand(shape, device="cuda", dtype=getattr(torch, dtype))

else:
    import numpy

    multiply = numpy.matmul

    def wait():
        pass

    def random(shape, dtype):
        return numpy.random.default_rng(1).random(shape, dtype)


def one_round(count, x, y):
    start = time.perf_counter()
    for _ in range(count):
        multiply(x, y)
    wait()
    return (time.perf_counter() - start) / count


for label in sys.argv[2:]:
    dtype, sizes, form = label.split(":")
    batch, m, k, n = (int(size) for size in sizes.split("x"))
    lead = (batch,) if batch > 1 else ()
    x = random(lead + (m, k), TYPES[dtype])
    y = random(lead + (n, k), TYPES[dtype]).swapaxes(-1, -2) if form == "t" else random(lead + (k, n), TYPES[dtype])
    one_round(1, x, y)
    best = one_round(1, x, y)
    count = min(1000, math.ceil(0.01 / best))
    for _ in range(4 if best < 0.2 else 0):
        best = min(best, one_round(count, x, y))
    print(label, best, flush=True)
