"""NumPy's side of against_numpy.lua: against_numpy.py FOLDER"""
import sys
import warnings

import numpy as np

warnings.simplefilter("ignore")
WIDE = {"f": np.float64, "c": np.complex128}
with np.load(sys.argv[1] + "/arrays.npz") as arrays:
    names = {name: x.astype(WIDE.get(x.dtype.kind, x.dtype)) for name, x in arrays.items()}
names["np"] = np


def problem(got, wanted, tolerance, whole):
    if got.shape != wanted.shape or got.dtype.kind != wanted.dtype.kind:
        return f"got {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
    got, wanted = got.astype(np.complex128).ravel(), wanted.astype(np.complex128).ravel()
    size = np.abs(wanted).max(initial=0) if whole else np.abs(wanted)
    right = np.isfinite(wanted) & (np.abs(got - wanted) <= tolerance * size)
    right |= np.all([(a == b) | np.isnan(a) & np.isnan(b) for a, b in [(got.real, wanted.real), (got.imag, wanted.imag)]], 0)
    at = np.flatnonzero(~right)
    return at.size and f"{at.size} differ; element {at[0] + 1} is {got[at[0]]}, not {wanted[at[0]]}"


with open(sys.argv[1] + "/cases") as cases:
    lines = [line.rstrip().split(" ", 3) for line in cases]
for name, tolerance, whole, source in lines:
    found = problem(names[name], np.asarray(eval(source, names)), float(tolerance), whole == "1")
    if found:
        print(f"{source}: {found}")
print(len(lines), "checked")
