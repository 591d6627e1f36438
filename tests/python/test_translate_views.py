"""Whole-array statements in translated kernels, against NumPy."""

import numpy as np
import pytest
from translating import agrees_with_python, run

import kirc


def updates(m, out):
    m[0, :] += 10
    m[1] *= m[2]
    row = m[3]
    row /= row[0]
    out[:2, :] = np.sqrt(abs(m[:2])) * 2 - m[3] ** 2
    np.maximum(m[:, 0], 3, out=out[2])
    out[3, :2] = 1, 2.5
    out[3, 2:].fill(-1)
    m[2] = np.exp(m[2] / 64) / np.sum(np.exp(m[2] / 64))


def overlaps(m, out):
    m[0, 1:] = m[0, :-1]
    m[1, :-1] += m[1, 1:]
    m[1:, :] = m[:-1, :]
    m[:, 0] = m[:, 3]
    m[3, :] = m[:, 1]
    m[2, ::2] = m[2, :2]
    out[...] = np.where(m > 2, m, -m.T)


def reductions(m, out):
    out[0, :] = m.min(), np.max(m[1]), min(m[:, 2]), m.T.argmax()
    out[1, :] = m.sum(), sum(m[0]), np.sum((m[0] - m[1]) ** 2), m[1:, ::2].mean()
    out[2, :] = np.dot(m[0], m[:, 1]), m[2] @ m[3], m[0].prod(), np.argmin(m[1])
    out[3, :] = (m > 9).any(), np.all(m < 9), np.clip(m, 0, 1).sum(), (m * m[:, :1]).sum()


def new_views(m, out):
    flat = m.ravel()
    out[0, :] = flat.reshape(2, -1)[1, 3], flat.reshape((len(m), 4)).T[1, 2], m[..., 1][2], m[::-1, 1:][0, 0]
    out[1, :] = m.view(np.int32).shape[1], m.nbytes, m.strides[0], m[3, 1].view(np.int64)


@pytest.mark.parametrize("kernel", [updates, overlaps, reductions, new_views])
def test_views_give_numpys_results(kernel):
    m = np.random.default_rng(1).permutation(16).reshape(4, 4) - 5.0
    agrees_with_python(kernel, m, np.zeros((4, 4)), rtol=1e-15)


def test_nan_is_the_least_and_the_greatest():
    def kernel(x, out):
        out[:] = x.min(), x.max(), x.argmin(), x.argmax()

    agrees_with_python(kernel, np.array([1, np.nan, 5, np.nan, -2]), np.zeros(4))


def reverse(x):
    x[:] = x[::-1]


def mismatch(x):
    x[:3] = x[4:]


def empty(x):
    x[0] = x[:0].max()


@pytest.mark.parametrize(
    ("kernel", "message"), [(reverse, "needs a copy"), (mismatch, "do not match"), (empty, "empty array")]
)
def test_what_cannot_be_done_in_place_is_an_error(kernel, message):
    x = np.arange(6.0)
    with pytest.raises(kirc.DeviceError, match=message):
        run(kernel, x)
    assert x.tolist() == list(range(6))


def test_arrays_of_uint64_keep_their_bits():
    def kernel(m, n):
        m[0] += 1
        m[1] = m[1] // 2
        m[2] >>= 1
        m[3] = m[3] * 3 + n
        m[4] = np.where(m[4] > 7, m[4], 0)
        m[5] = np.clip(m[5], 8, 2**62 + 1)

    agrees_with_python(kernel, np.array([[2**63 + 5, 7, 2**60 + 1]] * 6, np.uint64), 5)


def test_rounding_leaves_integers_as_they_are():
    def kernel(x):
        x[:2] = np.floor(x[:2])
        x[2] = np.ceil(x[2])

    x = np.full(3, 2**60 + 1)
    run(kernel, x)
    assert (x == 2**60 + 1).all()


def test_overlapping_slices_of_records():
    def kernel(x):
        x[1:] = x[:-1]

    agrees_with_python(kernel, np.array([(1, 2), (3, 4), (5, 6)], np.dtype("f8,i4", align=True)))


def test_slice_objects_and_rounding():
    def kernel(x, counts):
        middle = slice(1, counts[0])
        x[middle] = np.round(x[middle])
        counts[slice(2)] = np.round(counts[slice(None, None, 2)])

    agrees_with_python(kernel, np.arange(6) + 0.5, np.array([4, 0, 2**60 + 1]))
