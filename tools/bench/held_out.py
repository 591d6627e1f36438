"""Everyday Numba kernels that a model wrote without sight of the compiler. Never tune on them.

Six each: first grid axis on the rows, a row or record for one thread, shared atomics, guessed launches.
"""

import math

import numpy as np
from numba import cuda, float32
from workloads import F, Workload, blocks

HELD_OUT = {}


def held_out(build):
    HELD_OUT[build.__name__] = build
    return build


# The first grid axis on the rows


@held_out
def gaussian_blur(rng):
    def kernel(image, mask, result):
        i, j = cuda.grid(2)
        rows, cols = image.shape
        if i >= rows or j >= cols:
            return
        half = mask.shape[0] // 2
        s = 0.0
        for k in range(mask.shape[0]):
            for m in range(mask.shape[1]):
                y = i + k - half
                x = j + m - half
                if y >= 0 and y < rows and x >= 0 and x < cols:
                    s += mask[k, m] * image[y, x]
        result[i, j] = s

    h, w = 3024, 4032
    taps = np.array([1, 4, 6, 4, 1], F) / F(16)
    args = (rng.random((h, w), dtype=F), np.outer(taps, taps), np.zeros((h, w), F))
    return Workload(kernel, (blocks(h, 16), blocks(w, 16)), (16, 16), args, 2, 1e-5)


@held_out
def rgb_to_grey(rng):
    def kernel(rgb, grey):
        x = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
        y = cuda.threadIdx.y + cuda.blockIdx.y * cuda.blockDim.y
        if x < rgb.shape[0] and y < rgb.shape[1]:
            pixel = rgb[x, y]
            grey[x, y] = (77 * pixel[0] + 150 * pixel[1] + 29 * pixel[2]) // 256

    h, w = 5792, 8688
    args = (rng.integers(0, 256, (h, w, 3), dtype=np.uint8), np.zeros((h, w), np.uint8))
    return Workload(kernel, (blocks(h, 32), blocks(w, 32)), (32, 32), args, 1, 0.0)


@held_out
def allen_cahn_step(rng):
    @cuda.jit(device=True)
    def laplacian(f, i, j):
        n, m = f.shape
        return f[(i + 1) % n, j] + f[(i - 1) % n, j] + f[i, (j + 1) % m] + f[i, (j - 1) % m] - 4.0 * f[i, j]

    def kernel(phi, kappa, dt, phi_new):
        i, j = cuda.grid(2)
        if i < phi.shape[0] and j < phi.shape[1]:
            p = phi[i, j]
            phi_new[i, j] = p + dt * (kappa * laplacian(phi, i, j) + p - p**3)

    n = 3900
    args = (rng.uniform(-1, 1, (n, n)), 0.5, 0.05, np.zeros((n, n)))
    return Workload(kernel, (blocks(n, 32), blocks(n, 32)), (32, 32), args, 3, 1e-12)


@held_out
def genotype_distances(rng):
    def kernel(genotypes, distance):
        a, b = cuda.grid(2)
        people, snps = genotypes.shape
        if a < people and b < people:
            differing = 0
            for s in range(snps):
                if genotypes[a, s] < 0 or genotypes[b, s] < 0:  # missing call
                    continue
                differing += abs(genotypes[a, s] - genotypes[b, s])
            distance[a, b] = differing

    n = 1092
    args = (rng.integers(-1, 3, (n, 600), dtype=np.int32), np.zeros((n, n), np.int32))
    return Workload(kernel, (blocks(n, 16), blocks(n, 16)), (16, 16), args, 1, 0.0)


@held_out
def max_pool(rng):
    def kernel(maps, size, pooled):
        c, i, j = cuda.grid(3)
        if c >= pooled.shape[0] or i >= pooled.shape[1] or j >= pooled.shape[2]:
            return
        best = maps[c, i * size, j * size]
        for di in range(size):
            for dj in range(size):
                best = max(best, maps[c, i * size + di, j * size + dj])
        pooled[c, i, j] = best

    channels, side = 960, 112
    maps = rng.random((channels, 2 * side, 2 * side), dtype=F)
    args = (maps, 2, np.zeros((channels, side, side), F))
    return Workload(kernel, (blocks(channels, 8), blocks(side, 8), blocks(side, 8)), (8, 8, 8), args, 2, 1e-5)


@held_out
def point_charge_potential(rng):
    def kernel(charges, spacing, potential):
        ix = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        iy = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        if ix < potential.shape[0] and iy < potential.shape[1]:
            potential[ix, iy] = 0.0
            for q in range(charges.shape[0]):
                dx = ix * spacing - charges[q, 0]
                dy = iy * spacing - charges[q, 1]
                potential[ix, iy] += 8.99e9 * charges[q, 2] / math.sqrt(dx**2 + dy**2 + 1e-6)

    n = 3001
    charges = rng.random((12, 3))
    charges[:, 2] = rng.normal(0, 1e-9, 12)
    args = (charges, 1 / (n - 1), np.zeros((n, n)))
    return Workload(kernel, (blocks(n, 16), blocks(n, 16)), (16, 16), args, 2, 1e-12)


# A whole row or record for one thread


@held_out
def standardise_spectra(rng):
    def kernel(spectra, scaled):
        i = cuda.grid(1)
        if i < spectra.shape[0]:
            row = spectra[i]
            n = row.size
            mean = 0.0
            for j in range(n):
                mean += row[j]
            mean /= n
            variance = 0.0
            for j in range(n):
                variance += (row[j] - mean) ** 2
            std = math.sqrt(variance / (n - 1))
            for j in range(n):
                scaled[i, j] = (row[j] - mean) / std

    n, bands = 140_000, 224
    args = (rng.random((n, bands), dtype=F), np.zeros((n, bands), F))
    return Workload(kernel, (blocks(n, 256),), (256,), args, 1, 1e-5)


@held_out
def rolling_mean_price(rng):
    def kernel(close, window, average):
        stock = cuda.blockDim.x * cuda.blockIdx.x + cuda.threadIdx.x
        if stock >= close.shape[0]:
            return
        running = 0.0
        for t in range(close.shape[1]):
            running += close[stock, t]
            if t >= window:
                running -= close[stock, t - window]
            average[stock, t] = running / min(t + 1, window)

    stocks, days = 6000, 2520
    args = (rng.uniform(80, 120, (stocks, days)), 20, np.zeros((stocks, days)))
    return Workload(kernel, (blocks(stocks, 128),), (128,), args, 2, 1e-12)


@held_out
def expected_error_trim(rng):
    def kernel(quality, error_of, max_errors, keep):
        read = cuda.grid(1)
        if read < quality.shape[0]:
            errors = 0.0
            p = 0
            while p < quality.shape[1]:
                errors += error_of[quality[read, p] - 33]
                if errors > max_errors:
                    break
                p += 1
            keep[read] = p

    n, length = 900_000, 250
    quality = rng.integers(33 + 10, 33 + 42, (n, length), dtype=np.uint8)
    args = (quality, 10.0 ** (-np.arange(42) / 10), 3.0, np.zeros(n, np.int32))
    return Workload(kernel, (blocks(n, 256),), (256,), args, 3, 0.0)


@held_out
def cosine_to_query(rng):
    @cuda.jit(device=True)
    def dot(u, v):
        s = float32(0.0)
        for k in range(u.shape[0]):
            s += u[k] * v[k]
        return s

    def kernel(embeddings, query, similarity):
        doc = cuda.grid(1)
        if doc < len(embeddings):
            e = embeddings[doc, :]
            similarity[doc] = dot(e, query) / (math.sqrt(dot(e, e)) * math.sqrt(dot(query, query)))

    n, dim = 80_000, 768
    args = (rng.random((n, dim), dtype=F), rng.random(dim, dtype=F), np.zeros(n, F))
    return Workload(kernel, (blocks(n, 512),), (512,), args, 2, 1e-5)


@held_out
def sort_ensemble_members(rng):
    def kernel(forecast, ordered):
        site = cuda.grid(1)
        if site >= forecast.shape[0]:
            return
        for i in range(forecast.shape[1]):
            value = forecast[site, i]
            j = i
            while j > 0 and ordered[site, j - 1] > value:
                ordered[site, j] = ordered[site, j - 1]
                j -= 1
            ordered[site, j] = value

    sites, members = 721 * 360, 31
    args = (rng.standard_normal((sites, members), dtype=F), np.zeros((sites, members), F))
    return Workload(kernel, (blocks(sites, 64),), (64,), args, 1, 1e-5)


@held_out
def track_lengths(rng):
    def kernel(xyz, first, count, length):
        track = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if track < first.size:
            total = 0.0
            for p in range(first[track] + 1, first[track] + count[track]):
                dx = xyz[p, 0] - xyz[p - 1, 0]
                dy = xyz[p, 1] - xyz[p - 1, 1]
                dz = xyz[p, 2] - xyz[p - 1, 2]
                total += math.sqrt(dx * dx + dy * dy + dz * dz)
            length[track] = total

    n = 25_000
    count = rng.integers(10, 780, n, dtype=np.int64)
    args = (rng.random((int(count.sum()), 3)), np.cumsum(count) - count, count, np.zeros(n))
    return Workload(kernel, (blocks(n, 128),), (128,), args, 3, 1e-12)


# Everybody adds to one counter or a small histogram


@held_out
def logistic_loss(rng):
    def kernel(features, labels, weights, loss):
        i = cuda.grid(1)
        n = features.shape[0]
        if i < n:
            z = 0.0
            for k in range(weights.size):
                z += weights[k] * features[i, k]
            p = 1.0 / (1.0 + math.exp(-z))
            if labels[i] == 1:
                cuda.atomic.add(loss, 0, -math.log(p) / n)
            else:
                cuda.atomic.add(loss, 0, -math.log(1.0 - p) / n)

    n = 1_200_000
    labels = rng.integers(0, 2, n, dtype=np.int64)
    args = (rng.standard_normal((n, 8)), labels, rng.normal(0, 0.3, 8), np.zeros(1))
    return Workload(kernel, (blocks(n, 256),), (256,), args, 3, 1e-9)


@held_out
def kmer_spectrum(rng):
    def kernel(sequence, k, counts):
        pos = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if pos > sequence.size - k:
            return
        code = 0
        for j in range(k):
            base = sequence[pos + j]
            if base > 3:  # an N
                return
            code = code * 4 + base
        cuda.atomic.add(counts, code, 1)

    n = 12_157_105
    sequence = rng.integers(0, 4, n, dtype=np.uint8)
    sequence[rng.integers(0, n, n // 200, dtype=np.int64)] = 4
    return Workload(kernel, (blocks(n, 512),), (512,), (sequence, 4, np.zeros(256, np.int32)), 2, 0.0)


@held_out
def dimuon_mass_spectrum(rng):
    @cuda.jit(device=True)
    def find_bin(value, low, high, bins):
        if value < low:
            return 0
        if value >= high:
            return bins - 1
        return min(int((value - low) / (high - low) * bins), bins - 1)

    def kernel(pt, eta, phi, hist):
        for e in range(cuda.grid(1), pt.shape[0], cuda.gridsize(1)):
            if pt[e, 0] < 10.0 or pt[e, 1] < 10.0:
                continue
            opening = math.cosh(eta[e, 0] - eta[e, 1]) - math.cos(phi[e, 0] - phi[e, 1])
            mass = math.sqrt(max(2.0 * pt[e, 0] * pt[e, 1] * opening, 0.0))
            cuda.atomic.add(hist, find_bin(mass, 0.0, 300.0, hist.size), 1)

    n = 6_000_000
    pt = 30 * rng.standard_exponential((n, 2), dtype=F)
    eta, phi = rng.standard_normal((n, 2), dtype=F), F(2 * math.pi) * rng.random((n, 2), dtype=F)
    return Workload(kernel, (2048,), (128,), (pt, eta, phi, np.zeros(120, np.int64)), 3, 0.0)


@held_out
def dice_overlap(rng):
    def kernel(probability, mask, totals):
        r, c = cuda.grid(2)
        if r < mask.shape[0] and c < mask.shape[1]:
            predicted = probability[r, c] > 0.5
            actual = mask[r, c] != 0
            if predicted:
                cuda.atomic.add(totals, 0, 1)
            if actual:
                cuda.atomic.add(totals, 1, 1)
            if predicted and actual:
                cuda.atomic.add(totals, 2, 1)

    h, w = 3328, 2560
    probability = rng.random((h, w), dtype=F)
    mask = (probability + rng.random((h, w), dtype=F) > 1.2).astype(np.uint8)
    args = (probability, mask, np.zeros(3, np.int64))
    return Workload(kernel, (blocks(h, 16), blocks(w, 16)), (16, 16), args, 2, 0.0)


@held_out
def count_primes(rng):
    @cuda.jit(device=True)
    def is_prime(n):
        if n < 2:
            return False
        if n % 2 == 0:
            return n == 2
        d = 3
        while d * d <= n:
            if n % d == 0:
                return False
            d += 2
        return True

    def kernel(limit, found):
        n = cuda.grid(1)
        if n <= limit and is_prime(n):
            cuda.atomic.add(found, 0, 1)

    limit = 2_000_000
    return Workload(kernel, (blocks(limit + 1, 256),), (256,), (limit, np.zeros(1, np.int32)), 1, 0.0)


@held_out
def radial_mass_profile(rng):
    def kernel(x, y, z, mass, shell_width, profile):
        i = cuda.grid(1)
        if i >= mass.size:
            return
        shell = int(math.sqrt(x[i] ** 2 + y[i] ** 2 + z[i] ** 2) / shell_width)
        if shell < len(profile):
            cuda.atomic.add(profile, shell, mass[i])

    n = 128**3
    x, y, z = (rng.standard_normal(n, dtype=F) for _ in range(3))
    args = (x, y, z, rng.random(n, dtype=F), 0.1, np.zeros(40, F))
    return Workload(kernel, (blocks(n, 1024),), (1024,), args, 5, 1e-3)


# Guessed launch shapes


@held_out
def dew_point(rng):
    def kernel(celsius, humidity, dew):
        i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
        if i < celsius.size:
            gamma = math.log(humidity[i] / 100.0) + 17.62 * celsius[i] / (243.12 + celsius[i])
            dew[i] = 243.12 * gamma / (17.62 - gamma)

    n = 1440 * 721 * 18
    args = (50 * rng.random(n, dtype=F) - 10, 5 + 95 * rng.random(n, dtype=F), np.zeros(n, F))
    return Workload(kernel, (blocks(n, 32),), (32,), args, 2, 1e-5)


@held_out
def pendulum_sweep(rng):
    def kernel(start_angle, damping, dt, steps, final):
        run = cuda.grid(1)
        if run >= start_angle.size:
            return
        theta = start_angle[run]
        omega = 0.0
        for _ in range(steps):
            omega += dt * (-9.81 * math.sin(theta) - damping[run] * omega)
            theta += dt * omega
        final[run, 0] = theta
        final[run, 1] = omega

    n = 250_000
    args = (rng.uniform(-2, 2, n), rng.uniform(0.05, 0.5, n), 0.01, 300, np.zeros((n, 2)))
    return Workload(kernel, (blocks(n, 10),), (10,), args, 4, 1e-12)


@held_out
def modular_power(rng):
    def kernel(messages, exponent, modulus, cipher):
        i = cuda.blockIdx.x
        if i < messages.size:
            base = messages[i] % modulus
            e = exponent
            result = 1
            while e > 0:
                if e & 1:
                    result = result * base % modulus
                base = base * base % modulus
                e >>= 1
            cipher[i] = result

    n, modulus = 500_000, 40009 * 50021
    args = (rng.integers(2, modulus, n, dtype=np.int64), 65537, modulus, np.zeros(n, np.int64))
    return Workload(kernel, (n,), (1,), args, 3, 0.0)


@held_out
def flat_field_correction(rng):
    def kernel(raw, dark, flat, corrected):
        row, col = cuda.blockIdx.x, cuda.blockIdx.y
        gain = flat[row, col] - dark[row, col]
        if gain > 0:
            corrected[row, col] = (raw[row, col] - dark[row, col]) / gain
        else:
            corrected[row, col] = 0.0

    h, w = 1040, 1392
    raw = rng.integers(100, 4096, (h, w), dtype=np.int32)
    dark, flat = 100 * rng.random((h, w), dtype=F), 2500 + 1000 * rng.random((h, w), dtype=F)
    return Workload(kernel, (h, w), (1, 1), (raw, dark, flat, np.zeros((h, w), F)), 3, 1e-5)


@held_out
def fir_filter(rng):
    def kernel(signal, taps, filtered):
        first = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        step = cuda.gridDim.x * cuda.blockDim.x
        for n in range(first, signal.size, step):
            acc = 0.0
            for k in range(taps.size):
                if k > n:
                    break
                acc += taps[k] * signal[n - k]
            filtered[n] = acc

    n = 44100 * 120
    taps = np.hamming(31).astype(F)
    args = (rng.standard_normal(n, dtype=F), taps / taps.sum(), np.zeros(n, F))
    return Workload(kernel, (40,), (256,), args, 2, 1e-5)


@held_out
def terrain_slope(rng):
    def kernel(elevation, cell, slope):
        start_x, start_y = cuda.grid(2)
        stride_x, stride_y = cuda.gridsize(2)
        rows, cols = elevation.shape
        for y in range(start_y + 1, rows - 1, stride_y):
            for x in range(start_x + 1, cols - 1, stride_x):
                east = (elevation[y, x + 1] - elevation[y, x - 1]) / (2 * cell)
                north = (elevation[y - 1, x] - elevation[y + 1, x]) / (2 * cell)
                slope[y, x] = math.atan(math.hypot(east, north)) * 180.0 / math.pi

    n = 3601
    args = (rng.uniform(400, 440, (n, n)), 30.0, np.zeros((n, n)))
    return Workload(kernel, (8, 4), (16, 16), args, 2, 1e-12)
