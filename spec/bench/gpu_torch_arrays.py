"""PyTorch's times for gpu_arrays.lua."""
import statistics
import time

import torch


def measure(name, count, work):
    samples = []
    for _ in range(10):
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        samples.append((time.perf_counter() - start) / count)
    print(name, statistics.median(samples[1:]), flush=True)


x, y = torch.rand(1 << 28, device="cuda"), torch.rand(1 << 28, device="cuda")
z = torch.empty_like(x)
a, b = torch.rand(1024, device="cuda"), torch.rand(1024, device="cuda")
unsorted = x[: 1 << 24]
measure("small", 5000, lambda: 2 * a + b)
measure("cumsum", 10, lambda: torch.cumsum(x, 0, out=z))
measure("sort", 10, lambda: torch.sort(unsorted))
fused = torch.compile(lambda p, q: 2 * p + q * q - 1)
measure("fused", 10, lambda: fused(x, y))
