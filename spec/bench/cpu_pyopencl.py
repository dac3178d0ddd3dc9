"""From the start of a process to a first result with PyOpenCL. The source is the argument."""
import statistics
import subprocess
import sys
import time

CHILD = """
import sys, numpy, pyopencl, pyopencl.array
context = pyopencl.Context(dev_type=pyopencl.device_type.CPU)
queue = pyopencl.CommandQueue(context)
a, b, c = (pyopencl.array.to_device(queue, numpy.ones(256, numpy.float32)) for _ in range(3))
program = pyopencl.Program(context, sys.argv[1]).build()
program.triad(queue, (256,), None, a.data, b.data, c.data, numpy.float32(3))
assert a.get()[0] == 4
"""

samples = []
for _ in range(4):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", CHILD, sys.argv[1]], check=True)
    samples.append(time.perf_counter() - start)
print("start", statistics.median(samples[1:]))  # the first fills the caches
