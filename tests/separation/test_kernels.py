"""Each tuned kernel against the equation in float64."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ssbss import kernels

FRAMES, BINS = 41, 37  # Neither is a multiple of the kernels' tiles.
random = np.random.default_rng(0)


def normal(*shape):
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64)


def positive(*shape):
    return np.exp(random.normal(0, 1, shape)).astype(np.float32)


def weighted(x, v, noise):
    """Eq. 8, with the white noise that the kernels add."""
    x, weights = x.astype(complex), 1 / np.broadcast_to(v, (*v.shape[:3], BINS)).astype(float)
    floor = np.einsum("bf,bkf,ij->bkijf", noise, weights.mean(axis=2), np.eye(x.shape[1]))
    return np.einsum("bitf,bjtf,bktf->bkijf", x, x.conj(), weights) / FRAMES + floor


@pytest.fixture(params=[2, 3])
def case(request):
    m = request.param
    return normal(2, m, FRAMES, BINS), normal(2, m, m, BINS), 0.01 * positive(2, BINS)


def test_demixing_is_eq_1_and_power_eq_19(case):
    x, w, noise = case
    y = np.einsum("bnmf,bmtf->bntf", w.astype(complex), x)
    power = abs(y) ** 2 + (noise[:, None] * (abs(w) ** 2).sum(axis=2))[:, :, None]
    assert_allclose(kernels.demix(x, w), y, atol=1e-5)
    assert_allclose(kernels.demix_power(x, w, noise), power, rtol=1e-4)
    flat = kernels.demix_power(x, w, noise, flat=True)
    assert_allclose(flat, power.mean(axis=-1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("bins", [1, BINS])
def test_covariances_are_eq_8(case, bins):
    x, w, noise = case
    m, v = x.shape[1], positive(2, 2, FRAMES, bins)
    full = np.concatenate([v, np.ones_like(v)], axis=1)[:, :m]
    expected = np.einsum("bimf,bkmnf,bjnf->bkijf", w, weighted(x, full, noise), w.conj())
    lower = np.tril(np.ones((m, m)))[:, :, None]
    assert_allclose(kernels.covariances(x, w, v, noise), expected * lower, rtol=1e-4, atol=1e-4)


def test_single_steps_are_eq_10_and_11(case):
    x, w, noise = case
    m = x.shape[1]
    v = positive(2, m, FRAMES, BINS)
    u, expected = weighted(x, v, noise).transpose(1, 0, 4, 2, 3), w.transpose(0, 3, 1, 2) + 0j
    expected = expected.astype(complex)
    for n in range(m):
        column = np.linalg.inv(expected @ u[n])[..., n]
        norm = np.einsum("bfi,bfij,bfj->bf", column.conj(), u[n], column).real
        expected[:, :, n] = column.conj() / np.sqrt(norm)[..., None]
    steps = np.array([(n, n) for n in range(m)])
    found = kernels.solve_head(kernels.covariances(x, w, v, noise), w, steps)
    assert_allclose(found, expected.transpose(0, 2, 3, 1), atol=2e-3)


def test_a_pairwise_step_solves_eq_9_for_its_pair(case):
    x, w, noise = case
    m = x.shape[1]
    v = positive(2, m, FRAMES, BINS)
    steps = np.array(list(combinations(range(m), 2)))
    new = kernels.solve_head(kernels.covariances(x, w, v, noise), w, steps)
    head = np.einsum("bkif,bnijf,bnjf->bfkn", new, weighted(x, v, noise), new.conj())
    assert abs(head - np.eye(m))[..., steps[-1]].max() < 2e-3


def test_inverse_and_determinant(case):
    w = case[1].copy()
    w[:, 0, 0, :5] = 0  # Elimination without pivoting would fail here.
    mixing, volume = kernels.invert(w)
    matrices = w.transpose(0, 3, 1, 2).astype(complex)
    assert_allclose(mixing.transpose(0, 3, 1, 2), np.linalg.inv(matrices), rtol=1e-3, atol=1e-4)
    assert_allclose(volume, np.linalg.slogdet(matrices)[1], atol=1e-4)


def test_contrast_is_eq_17_over_the_whole_range():
    v = np.exp(random.uniform(-60, 60, (2, 2, FRAMES, BINS))).astype(np.float32)
    p = v * positive(*v.shape)
    expected = (p.astype(float) / v + np.log(v.astype(float))).sum(axis=(1, 2))
    assert_allclose(kernels.contrast(p, v), expected, atol=2e-3)


def test_low_rank_update_is_the_multiplicative_rule():
    p, a, b = positive(2, 2, FRAMES, BINS), positive(2, 2, FRAMES, 2), positive(2, 2, 2, BINS)
    left, right = a.astype(float), b.astype(float)
    right *= np.sqrt((left.mT @ (p / (left @ right) ** 2)) / (left.mT @ (1 / (left @ right))))
    left *= np.sqrt(((p / (left @ right) ** 2) @ right.mT) / ((1 / (left @ right)) @ right.mT))
    assert_allclose(kernels.update_low_rank(p, a, b), left @ right, rtol=1e-4)
    assert_allclose(b, right, rtol=1e-4)


def test_blend_is_the_geometric_mean_at_the_gain_of_eq_22():
    table, p, rows = positive(9, BINS), positive(5, BINS), random.integers(9, size=(5, 4))
    mean = np.exp(np.log(table.astype(float))[rows].mean(axis=1))
    expected = mean * (p / mean).mean(axis=1, keepdims=True)
    assert_allclose(kernels.blend(table**0.25, rows, p), expected, rtol=1e-4)
