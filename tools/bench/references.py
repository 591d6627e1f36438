"""What each workload computes, in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from workloads import Workload


def mandelbrot(x0: float, x1: float, y0: float, y1: float, image: Any, limit: int) -> Any:
    height, width = image.shape
    c = (x0 + np.arange(width) * ((x1 - x0) / width)) + 1j * (
        y0 + np.arange(height)[:, None] * ((y1 - y0) / height)
    )
    z, times = np.zeros_like(c), np.full(c.shape, limit)
    for step in range(limit):
        z = np.where(times == limit, z * z + c, 0)
        times[z.real**2 + z.imag**2 >= 4] = step
    return times


def stencil3d(u: Any, out: Any, alpha: float) -> Any:
    around = sum(np.roll(u, shift, axis) for axis in range(3) for shift in (1, -1))
    return np.pad((u + alpha * (around - 6 * u))[1:-1, 1:-1, 1:-1], 1)


def conv2d(image: Any, weights: Any, out: Any) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, len(weights) // 2), weights.shape)
    return np.einsum("yxij,ij->yx", windows, weights)


def reduce_sum(x: Any, partial: Any) -> Any:
    return np.bincount(np.arange(x.size) // 256 % partial.size, x)


def black_scholes(price: Any, strike: Any, years: Any, rate: float, volatility: float, call: Any) -> Any:
    cdf = np.vectorize(lambda d: (1 + math.erf(d / math.sqrt(2))) / 2)
    spread = volatility * np.sqrt(years)
    d1 = (np.log(price / strike) + (rate + volatility**2 / 2) * years) / spread
    return price * cdf(d1) - strike * np.exp(-rate * years) * cdf(d1 - spread)


def nbody(position: Any, mass: Any, acceleration: Any) -> Any:
    gaps = position[None] - position[:, None]
    return np.einsum("ijk,ij->ik", gaps, mass / ((gaps**2).sum(2) + 1e-3) ** 1.5)


def life(board: Any, out: Any) -> Any:
    alive = sum(np.roll(board, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1))
    return (alive == 3) | ((alive == 4) & (board == 1))


REFERENCES: dict[str, Callable[..., Any]] = {
    "saxpy": lambda a, x, y, out: a * x + y,
    "grid_stride": lambda x, y, out: np.hypot(x, y),
    "matmul_naive": lambda a, b, c: a @ b,
    "matmul_tiled": lambda a, b, c: a @ b,
    "transpose": lambda a, out: a.T,
    "histogram": lambda data, counts: np.bincount(data, minlength=256),
    "softmax": lambda x, out: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "spmv_csr": lambda starts, columns, values, x, y: np.add.reduceat(values * x[columns], starts[:-1]),
    "kmeans_assign": lambda points, centres, labels: ((points[:, None] - centres) ** 2).sum(2).argmin(1),
    "mandelbrot": mandelbrot,
    "stencil3d": stencil3d,
    "conv2d": conv2d,
    "reduce_sum": reduce_sum,
    "black_scholes": black_scholes,
    "nbody": nbody,
    "life": life,
}


def reference(name: str, workload: Workload) -> Any:
    """Computed in f64."""
    wide = [
        a.astype(np.float64) if isinstance(a, np.ndarray) and a.dtype == np.float32 else a
        for a in workload.args
    ]
    return REFERENCES[name](*wide)
