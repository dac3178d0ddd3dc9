"""NumPy's times for cpu_arrays.lua; with a path, for cpu_files.lua."""
import statistics
import sys
import timeit

import numpy

if len(sys.argv) > 1:
    kept = []
    read = numpy.load if sys.argv[1].endswith(".npy") else lambda path: numpy.loadtxt(path, delimiter=",")
    print("load", timeit.timeit(lambda: kept.append(read(sys.argv[1])), number=1))
    sys.exit()

x, y = numpy.random.default_rng(1).random((2, 1 << 24), numpy.float32)
for name, work in {
    "fused": lambda: 2 * x + y * y - 1,
    "sum": x.sum,
    "cumsum": x.cumsum,
    "sort": lambda: numpy.sort(x[: 1 << 20]),
}.items():
    print(name, statistics.median(timeit.repeat(work, number=1, repeat=10)[1:]), flush=True)
