"""A choice between two zeros keeps the sign of the one that it chose."""

import itertools
import operator

import numpy as np
import pytest

TESTS = {">": operator.gt, "<": operator.lt, ">=": operator.ge, "<=": operator.le}


@pytest.mark.parametrize(("source", "target"), list(itertools.product(["f32", "f64"], repeat=2)))
def test_a_choice_of_zeros(run, source, target):
    if run.device == "nvvm":
        pytest.skip("libNVVM gives either zero, as the manual says")
    cases = list(itertools.product(TESTS, [("a", "b"), ("b", "a"), ("a", "0"), ("0", "a")]))
    lines = [
        f"{{ let a, b = x[i, {k}, 0], x[i, {k}, 1]\n"
        f"out[i, {k}] = if a {test} {'0' if '0' in arms else 'b'} "
        f"{{ {target}({arms[0]}) }} else {{ {target}({arms[1]}) }} }}"
        for k, (test, arms) in enumerate(cases)
    ]
    body = "\n".join(f"if true {line}" for line in lines)
    kernel = f"kernel k(x: {source}[:, :, ::1], out: {target}[:, ::1]) {{\nlet i = grid.x\n{body}\n}}"
    pairs = list(itertools.product([0.0, -0.0], repeat=2))
    x = np.array([[pair] * len(cases) for pair in pairs], f"float{source[1:]}")
    out = run(kernel, {"x": x, "out": np.ones((4, len(cases)), f"float{target[1:]}")}, block=4)["out"]
    for (a, b), row in zip(pairs, out, strict=True):
        values = {"a": a, "b": b, "0": 0.0}
        expected = [values[arms[not TESTS[test](a, b)]] for test, arms in cases]
        assert np.signbit(row).tolist() == np.signbit(expected).tolist()
