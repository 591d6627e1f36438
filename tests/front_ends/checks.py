"""A generated kernel is a list of checks. Each stands alone, so any of them can be dropped or shown alone."""

import re
from collections.abc import Callable
from dataclasses import dataclass

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
FLOATS = ["float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
THREADS = 2048
BLOCK = 256
MATRIX_SHAPE = (4, 5)

HEADER = """\
import cmath
import math
from collections import namedtuple
from enum import IntEnum

import numpy as np
from numba import boolean, cuda, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64
from numba import complex64, complex128, from_dtype, njit
"""

# An array for each of these keeps every bit of a result. A real one may be an integer or a float.
OUTPUTS = {"integers": "int64", "floats": "float64", "complexes": "complex128"}
STORED_IN = {
    "integer": ["integers"],
    "real": ["integers", "floats"],
    "float": ["floats"],
    "complex": ["complexes"],
    "array": ["integers"],
}


@dataclass(frozen=True)
class Probe:
    """A variable that is assigned once. Both its type and its value are compared."""

    name: str
    kind: str  # a key of STORED_IN


@dataclass(frozen=True)
class Check:
    """Its lines read each thread's own `a_TYPE`, `b_TYPE` and exponent `e_TYPE`, and the matrix `m_TYPE`."""

    lines: list[str]
    probes: list[Probe]
    declarations: list[str]  # for the top of the module
    # Where kirc gives Python's answer and Numba may not: that answer, from the thread's inputs by name and
    # the result's type.
    python_gives: Callable | None = None
    tolerance: float = 0  # relative, where the manual lets the last bits differ


def indented(lines):
    return [f"    {line}" for line in lines]


class Module:
    """The text of a module whose function `kernel` runs the checks."""

    def __init__(self, checks):
        self.checks = checks
        body = "\n".join(line for check in checks for line in check.lines)
        self.scalars = sorted(set(re.findall(r"\b[abe]_[a-z]+\d*\b", body)))
        self.matrices = sorted(set(re.findall(r"\bm_[a-z]+\d+\b", body)))
        self.columns = {output: [] for output in OUTPUTS}  # the check and the probe of each
        self._lines, self._owners = [], []
        self._add(HEADER.splitlines())
        for check in checks:
            self._add(check.declarations, check)
        self.parameters = [f"all_{name}" for name in self.scalars] + self.matrices
        self.parameters += [f"all_{output}" for output in OUTPUTS]
        self._add([f"def kernel({', '.join(self.parameters)}):", "    thread = cuda.grid(1)"])
        self._add(indented(f"{name} = all_{name}[thread]" for name in [*self.scalars, *OUTPUTS]))
        for check in checks:
            self._add(indented([*check.lines, *self._stores(check)]), check)
        self.text = "\n".join(self._lines) + "\n"

    def _add(self, lines, owner=None):
        self._lines += lines
        self._owners += [owner] * len(lines)

    def _stores(self, check):
        for probe in check.probes:
            copy = f"{probe.name}_copy"
            yield f"{copy} = {probe.name}"  # inlining cannot give this one more assignments
            for output in STORED_IN[probe.kind]:
                yield f"{output}[{len(self.columns[output])}] = {copy}{'.size' * (probe.kind == 'array')}"
                self.columns[output].append((check, probe))

    def check_at(self, line):
        return self._owners[line - 1]
