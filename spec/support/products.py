"""Checks the results that products.lua saved: products.py FILE "NUMBER FUNCTION AXES VIEW VIEW"..."""
import ast
import sys

import numpy

arrays = numpy.load(sys.argv[1])


def vecdot(x, y, axis):
    x, y = (numpy.moveaxis(each, -1 if axis is None else axis, -1) for each in (x, y))
    rows = x.conj() if x.dtype.kind == "c" else x
    return numpy.matmul(rows[..., None, :], y[..., :, None])[..., 0, 0]


FUNCTIONS = {
    "matmul": lambda x, y, _: numpy.matmul(x, y),
    "tensordot": lambda x, y, axes: numpy.tensordot(x, y, 2 if axes is None else axes),
    "vecdot": vecdot,
}

for case in sys.argv[2:]:
    number, name, axes = case.split()[:3]
    x, y, result = (arrays[letter + number] for letter in "xyr")
    expected = numpy.asarray(FUNCTIONS[name](x, y, ast.literal_eval(axes)))
    if result.dtype != expected.dtype or not numpy.array_equal(result, expected):
        print(f"{case}: {x.dtype}{x.shape} by {y.dtype}{y.shape} gave {result.dtype}{result.shape}, not as NumPy does")
print("checked")
