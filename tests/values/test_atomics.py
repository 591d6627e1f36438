import math
import operator

import numpy as np
import pytest
from harness import TYPES, assert_same, edge_values, pairs

ON_INTEGERS = {
    "add": operator.add,
    "sub": operator.sub,
    "min": min,
    "max": max,
    "nanmin": min,
    "nanmax": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "exch": lambda old, v: v,
}
ON_UNSIGNED = {
    "inc": lambda old, v: 0 if old >= v else old + 1,
    "dec": lambda old, v: v if old == 0 or old > v else old - 1,
}
ON_FLOATS = {
    "add": operator.add,
    "sub": operator.sub,
    "min": lambda old, v: v if v < old else old,
    "max": lambda old, v: v if v > old else old,
    "nanmin": lambda old, v: v if v < old or math.isnan(old) else old,
    "nanmax": lambda old, v: v if v > old or math.isnan(old) else old,
    "exch": lambda old, v: v,
}


@pytest.mark.parametrize("name", ["i32", "i64", "u32", "u64", "f16", "f32", "f64"])
def test_each_update_stores_its_result_and_returns_the_old_value(run, name):
    operations = {"f": ON_FLOATS, "i": ON_INTEGERS, "u": ON_INTEGERS | ON_UNSIGNED}[name[0]]
    values = edge_values(name)
    if name == "f16":
        operations = {"add": operator.add}
    if name == "f32":  # in global memory the GPU's atomic add flushes subnormals
        values = values[~(abs(values) < 1e-37) | (values == 0)]
    old, value = pairs(values, values)
    lines = [f"seen[{k}, i] = atomic_{op}(cells[{k}, i], value[i])" for k, op in enumerate(operations)]
    source = f"kernel k(cells: {name}[:, ::1], seen: {name}[:, ::1], value: {name}[::1]) {{\n"
    cells = np.tile(old, (len(operations), 1))
    arguments = {"cells": cells, "seen": np.zeros_like(cells), "value": value}
    result = run(source + "\n".join(["let i = grid.x", *lines, "}"]), arguments, len(values), len(values))
    for (op, function), stored, seen in zip(operations.items(), result["cells"], result["seen"], strict=True):
        assert_same(op, stored, np.array(list(map(function, old, value)), TYPES[name]), old, value)
        assert_same(op, seen, old, old, value)


def test_updates_under_contention(run):
    source = """kernel k(x: f64[::1], f: f64[::1], u: u64[::1]) {
      shared partial: f32[1]
      if threadIdx.x == 0 { partial[0] = 0 }
      syncthreads()
      atomic_add(partial[0], f32(x[grid.x]))
      atomic_max(f[1], x[grid.x])
      atomic_nanmin(f[2], x[grid.x])
      atomic_inc(u[0], 99)
      var old = atomic_load(u[1])
      while true {
        let seen = atomic_cas(u[1], old, old + 2)
        if seen == old { break }
        old = seen
      }
      syncthreads()
      if threadIdx.x == 0 { atomic_sub(f[0], f64(partial[0])) }
    }"""
    x = np.random.default_rng(0).integers(-999, 999, 32 * 64).astype(float)
    result = run(source, {"x": x, "f": np.array([0, 0, np.nan]), "u": np.zeros(2, "u8")}, 32, 64)
    assert result["f"].tolist() == [-x.sum(), x.max(), x.min()]
    assert result["u"].tolist() == [x.size % 100, 2 * x.size]
