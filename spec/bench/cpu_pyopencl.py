"""From the start of a process to a first result with PyOpenCL. The source is the argument."""
import resource
import sys

import numpy
import pyopencl
import pyopencl.array

context = pyopencl.Context(dev_type=pyopencl.device_type.CPU)
queue = pyopencl.CommandQueue(context)
a, b, c = (pyopencl.array.to_device(queue, numpy.ones(256, numpy.float32)) for _ in range(3))
program = pyopencl.Program(context, sys.argv[1]).build()
program.triad(queue, (256,), None, a.data, b.data, c.data, numpy.float32(3))
print("result", a.get()[0])
print("megabytes", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
