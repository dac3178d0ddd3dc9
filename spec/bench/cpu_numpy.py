"""NumPy's times for cpu_arrays.lua."""
import statistics
import timeit

import numpy

x, y = numpy.random.default_rng(1).random((2, 1 << 24), numpy.float32)
for name, work in {
    "fused": lambda: 2 * x + y * y - 1,
    "sum": x.sum,
    "cumsum": x.cumsum,
    "sort": lambda: numpy.sort(x[: 1 << 20]),
}.items():
    print(name, statistics.median(timeit.repeat(work, number=1, repeat=10)[1:]), flush=True)
