"""PyTorch's or NumPy's times for shapes.lua: shapes.py torch|numpy NAME:SHAPE:AXIS..."""
import functools
import math
import sys
import time


def line(x, axis):
    """Values along one axis, to broadcast over the others."""
    return data[: x.shape[axis]].reshape([size if other == axis else 1 for other, size in enumerate(x.shape)])


if sys.argv[1] == "torch":
    import torch

    wait = torch.cuda.synchronize
    data = torch.rand(1 << 26, device="cuda")
    indices = functools.cache(lambda length: torch.randint(length, (length,), device="cuda"))
    operations = {
        "transpose": lambda x, axis: x.transpose(axis, (axis + 1) % x.ndim).contiguous(),
        "broadcast": lambda x, axis: x * line(x, axis),
        "roll": lambda x, axis: x.roll(1, axis),
        "gather": lambda x, axis: x.index_select(axis, indices(x.shape[axis])),
        "normal": lambda x, axis: torch.randn_like(x),
        "sum": torch.sum,
        "max": torch.amax,
        "argmax": torch.argmax,
        "var": lambda x, axis: torch.var(x, axis, correction=0),
        "cumsum": torch.cumsum,
        "softmax": torch.softmax,
        "sort": torch.sort,
        "argsort": lambda x, axis: torch.argsort(x, dim=axis, stable=True),
    }
else:
    import numpy

    def softmax(x, axis):
        e = numpy.exp(x - x.max(axis, keepdims=True))
        return e / e.sum(axis, keepdims=True)

    def wait():
        pass

    data = numpy.random.default_rng(1).random(1 << 22, numpy.float32)
    generator, other = numpy.random.default_rng(2), data[16:32]
    indices = functools.cache(lambda length: generator.integers(length, size=length))

    def update(x, axis):
        x[:] = x + 0.1 * other

    operations = {
        "update": update,
        "transpose": lambda x, axis: x.swapaxes(axis, (axis + 1) % x.ndim).copy(),
        "broadcast": lambda x, axis: x * line(x, axis),
        "roll": lambda x, axis: numpy.roll(x, 1, axis),
        "gather": lambda x, axis: x.take(indices(x.shape[axis]), axis),
        "normal": lambda x, axis: generator.standard_normal(x.shape, numpy.float32),
        "total": lambda x, axis: x.sum(),
        "sum": numpy.sum,
        "max": numpy.max,
        "argmax": numpy.argmax,
        "var": numpy.var,
        "cumsum": numpy.cumsum,
        "softmax": softmax,
        "sort": numpy.sort,
        "argsort": numpy.argsort,
    }


def one_round(count, work, x, axis):
    start = time.perf_counter()
    for _ in range(count):
        work(x, axis)
    wait()
    return (time.perf_counter() - start) / count


def measure(work, x, axis):
    one_round(1, work, x, axis)
    best = one_round(1, work, x, axis)
    count = min(1000, math.ceil(0.002 / best))
    for _ in range(2 if best < 0.02 else 0):
        best = min(best, one_round(count, work, x, axis))
    return best


for label in sys.argv[2:]:
    name, sizes, axis = label.split(":")
    shape, axis = [int(size) for size in sizes.split("x")], int(axis) - 1
    x, seconds = data[: math.prod(shape)].reshape(shape), 0
    # Some long axes take PyTorch seconds. Where a 64th of one is slow already, it is charged only for that.
    if sys.argv[1] == "torch" and shape[axis] >= 1 << 16:
        part = x.narrow(axis, 0, shape[axis] // 64).contiguous()
        seconds = min(one_round(1, operations[name], part, axis) for _ in range(2))
    print(label, seconds if seconds > 0.002 else measure(operations[name], x, axis), flush=True)
