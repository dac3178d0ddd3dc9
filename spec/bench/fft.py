"""CuPy's or NumPy's times for fft.lua: fft.py cupy|numpy FUNCTION:DTYPE:SHAPE..."""
import importlib
import math
import sys
import time

TYPES = {"f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128"}
xp = importlib.import_module(sys.argv[1])


def one_round(count, transform, x):
    start = time.perf_counter()
    for _ in range(count):
        transform(x)
    if sys.argv[1] == "cupy":
        xp.cuda.Device().synchronize()
    return (time.perf_counter() - start) / count


for label in sys.argv[2:]:
    name, dtype, sizes = label.split(":")
    parts = importlib.import_module("numpy").random.default_rng(1).random([2, *map(int, sizes.split("x"))])
    x = xp.asarray((parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0]).astype(TYPES[dtype]))
    transform = getattr(xp.fft, name)
    one_round(2, transform, x)
    best = one_round(1, transform, x)
    count = min(1000, math.ceil(0.01 / best))
    for _ in range(4):
        best = min(best, one_round(count, transform, x))
    print(label, best, flush=True)
