"""Which tunings of loops the first launch takes, through either front end."""

import numpy as np
import pytest

import kirc.numba
from kirc.numba.support import prepare_numba

prepare_numba()
from numba import cuda  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*Grid size")


def strides(x, out):
    for i in range(cuda.grid(1) + 1, out.shape[1], cuda.gridsize(1)):
        out[0, i] = x[0, i] - x[0, i - 1]


def doubles(x, out):
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i >= len(x):
        return
    for j, value in enumerate(x[i]):
        out[i, j] = 2 * value


def normalises(x, out):
    row, total = x[cuda.grid(1)], 0.0
    for value in row:
        total += value
    for j in range(row.size):
        out[cuda.grid(1), j] = row[j] / total


def clears_marked_rows(x, out):
    i = cuda.grid(1)
    if x[i, 0] > 0:
        for j in range(out.shape[1]):
            out[i, j] = 0


def sums_marked_columns(x, out):
    i, total = cuda.grid(1), 0.0
    for j in range(x.shape[1]):
        if x[0, j] > 0:
            total += x[i, j]
    out[i, 0] = total


@pytest.fixture(params=["kirc", "numba"])
def advice(request, driver):
    def take(function, grid, *shapes):
        kernel = cuda.jit(function)
        for shape in shapes:
            x, out = (cuda.device_array(shape, np.float32) for _ in range(2))
            for _ in range(2):
                kernel[grid, 64](x, out)
        return [variant.tuning for variant in kirc.numba.specialisation(kernel).variants]

    kirc.numba.enable(strict=True, tiers=1, front_end=request.param)
    yield take
    kirc.numba.disable()


def test_few_blocks_get_help_only_with_many_rounds(advice):
    assert advice(strides, 2, (1, 1024), (1, 65536)) == ["", "rounds8"]


def test_independent_rounds_along_a_row_go_to_lanes(advice):
    assert advice(doubles, 100, (6400, 4), (6400, 200)) == ["", "rounds8"]


def test_a_sum_along_a_long_row_goes_through_tiles(advice):
    assert advice(normalises, 100, (6400, 4), (6400, 200)) == ["", "tiles4"]


def test_work_that_may_be_rare_is_left_to_the_clock(advice):
    assert "rounds" not in advice(clears_marked_rows, 100, (6400, 200))[0]
    assert advice(sums_marked_columns, 100, (6400, 200)) == [""]


def test_loops_are_unrolled_only_once_a_launch_has_rounds_enough(advice):
    assert advice(normalises, 100, (6400, 3), (6400, 2), (6400, 4)) == ["rolled", ""]
