"""SciPy's Jacobi-preconditioned conjugate gradients on the Matrix Market file that is the argument."""
import inspect
import statistics
import sys
import time

import numpy
import scipy.io
import scipy.sparse.linalg

matrix = scipy.io.mmread(sys.argv[1]).tocsr()
b = matrix @ numpy.ones(matrix.shape[0])
inverse = 1 / matrix.diagonal()
jacobi = scipy.sparse.linalg.LinearOperator(matrix.shape, lambda r: inverse * r, dtype=float)
relative = "rtol" if "rtol" in inspect.signature(scipy.sparse.linalg.cg).parameters else "tol"

samples = []
for _ in range(7):
    start = time.perf_counter()
    _, failure = scipy.sparse.linalg.cg(matrix, b, M=jacobi, atol=0, **{relative: 1e-8})
    samples.append(time.perf_counter() - start)
    assert failure == 0
print("solve", statistics.median(samples))
