"""CuPy's figures. Usage: gpu_cupy.py graph | solve SIDE ITERATIONS"""
import inspect
import statistics
import sys
import time

import cupy


def median_seconds(work, rounds):
    samples = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        work()
        cupy.cuda.Device().synchronize()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[1:])


def graph():
    """CuPy cannot change a node, so a change is a new capture."""
    with open("spec/bench/baseline.cu") as source:
        add = cupy.RawKernel(source.read(), "add")
    add.compile()
    x, y = cupy.ones(1024, "f"), cupy.zeros(1024, "f")
    stream, arguments, runs = cupy.cuda.Stream(), (y, x, cupy.float32(1), cupy.int32(1024)), 20

    def work():
        with stream:
            for _ in range(runs):
                stream.begin_capture()
                for _ in range(100):
                    add((4,), (256,), arguments)
                stream.end_capture().launch()

    print("capture", median_seconds(work, 9) / runs)


def solve(side, iterations):
    """The diagonal is constant, so the preconditioner would change nothing but the time."""
    import scipy.sparse
    from cupyx.scipy.sparse import csr_matrix
    from cupyx.scipy.sparse.linalg import cg

    line = scipy.sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    a = csr_matrix(scipy.sparse.kronsum(line, line).tocsr())
    b = a @ cupy.ones(side * side)
    tolerance = {"rtol" if "rtol" in inspect.signature(cg).parameters else "tol": 1e-30}
    print("iteration", median_seconds(lambda: cg(a, b, maxiter=iterations, **tolerance), 3) / iterations)


{"graph": graph, "solve": solve}[sys.argv[1]](*map(int, sys.argv[2:]))
