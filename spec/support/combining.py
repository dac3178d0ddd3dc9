"""NumPy's results for combining.lua: combining.py FOLDER CASE...

Sums are taken in 64 bits and rounded once, and indices start at 1, as they do in offload."""
import sys
import warnings

import numpy as np

warnings.simplefilter("ignore")
TYPES = {"f32": np.float32, "i16": np.int16}


def from_zero(axis):
    if isinstance(axis, tuple):
        return tuple(map(from_zero, axis))
    return axis if axis is None or axis < 0 else axis - 1


def wide(x):
    return x.astype({"f": np.float64, "u": np.uint64}.get(x.dtype.kind, np.int64))


def total_type(x):
    return np.promote_types(x.dtype, np.float32) if x.dtype.kind == "f" else wide(x).dtype


def float_type(x):
    return x.dtype if x.dtype.kind == "f" else np.float64


def total(function):
    def call(x, dtype=None, **options):
        x = x.astype(TYPES[dtype]) if dtype else x
        return np.asarray(function(wide(x), **options)).astype(x.dtype if dtype else total_type(x))

    return call


def running(function, start):
    def call(x, axis=None, include_initial=False):
        result = function(x, axis)
        return np.insert(result, 0, start, axis or 0) if include_initial else result

    return total(call)


def spread(function):
    def call(x, correction, axis=None, keepdims=False):
        result = np.asarray(function(x.astype(np.float64), axis, ddof=correction, keepdims=keepdims))
        enough = x.size > correction * result.size
        return (result if enough else result * np.nan).astype(float_type(x))

    return call


def argsort(x, axis=-1, descending=False):
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def unique(x):
    values, indices, inverse, counts = np.unique(x.ravel(), True, True, True, equal_nan=False)
    return values, indices + 1, inverse.reshape(x.shape) + 1, counts


def scatter_add(x, indices, values):
    result = wide(x)
    np.add.at(result, indices.astype(np.int64) - 1, wide(values))
    return result.astype(x.dtype)


def bincount(x, indices, length, weighted=False):
    weights = x.ravel() if weighted else np.ones(x.size, np.int64)
    return scatter_add(np.zeros(length, total_type(weights)), indices.ravel(), weights)


FUNCTIONS = {
    "sum": total(np.sum),
    "prod": total(np.prod),
    "mean": lambda x, **options: np.asarray(np.mean(x.astype(np.float64), **options)).astype(float_type(x)),
    "var": spread(np.var),
    "std": spread(np.std),
    "argmin": lambda x, **options: np.argmin(x, **options) + 1,
    "argmax": lambda x, **options: np.argmax(x, **options) + 1,
    "cumulative_sum": running(np.cumsum, 0),
    "cumulative_prod": running(np.cumprod, 1),
    "sorted": lambda x, axis=-1, **options: np.take_along_axis(x, argsort(x, axis, **options), axis),
    "argsort": lambda x, **options: argsort(x, **options) + 1,
    "nonzero": lambda x: tuple(indices + 1 for indices in np.nonzero(x)),
    "unique_values": lambda x: unique(x)[0],
    "unique_counts": lambda x: unique(x)[::3],
    "unique_inverse": lambda x: unique(x)[::2],
    "unique_all": unique,
    "isin": lambda x, members, invert=False: (x[..., None] == members.ravel()).any(-1) != invert,
    "searchsorted": lambda x, members, side: np.searchsorted(np.sort(members), x, side) + 1,
    "scatter_add": scatter_add,
    "bincount": bincount,
}

folder = sys.argv[1]
inputs, results = np.load(f"{folder}/inputs.npz"), {}
for case in sys.argv[2:]:
    index, name, options = eval(case)
    if "axis" in options:
        options["axis"] = from_zero(options["axis"])
    arrays = [inputs[f"{index}_{k}"] for k in (1, 2, 3) if f"{index}_{k}" in inputs.files]
    given = (FUNCTIONS.get(name) or getattr(np, name))(*arrays, **options)
    for k, result in enumerate(given if isinstance(given, tuple) else [given], 1):
        results[f"{index}_{k}"] = np.array(result, order="C")
np.savez(f"{folder}/results.npz", **results)
