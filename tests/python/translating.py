"""Shared by the tests of the Python front end."""

import copy
import inspect

import numpy as np

import kirc


def run(function, *arguments, grid=1, block=1, shared=0, **options):
    text = kirc.translate(function, *arguments, **options)
    module = kirc.compile(text, device=kirc.cpu(check=True))
    module[getattr(function, "py_func", function).__name__][grid, block, None, shared](*arguments)
    return text


def agrees_with_python(function, *arguments, rtol=0, **options):
    """One thread must leave in the arrays what CPython and NumPy leave."""
    expected = copy.deepcopy(arguments)
    function(*expected)
    run(function, *arguments, **options)
    for name, got, wanted in zip(inspect.signature(function).parameters, arguments, expected, strict=True):
        if isinstance(got, np.ndarray) and rtol:
            np.testing.assert_allclose(got, wanted, rtol=rtol, err_msg=name)
        elif isinstance(got, np.ndarray):
            np.testing.assert_array_equal(got, wanted, err_msg=name)
