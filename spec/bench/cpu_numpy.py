"""NumPy's times for cpu_arrays.lua; with a path, for cpu_npy.lua."""
import statistics
import sys
import timeit

import numpy

if len(sys.argv) > 1:
    kept = []
    print("load", timeit.timeit(lambda: kept.append(numpy.load(sys.argv[1])), number=1))
    sys.exit()

x, y = numpy.random.default_rng(1).random((2, 1 << 24), numpy.float32)
for name, work in {
    "fused": lambda: 2 * x + y * y - 1,
    "sum": x.sum,
    "cumsum": x.cumsum,
    "sort": lambda: numpy.sort(x[: 1 << 20]),
}.items():
    print(name, statistics.median(timeit.repeat(work, number=1, repeat=10)[1:]), flush=True)
