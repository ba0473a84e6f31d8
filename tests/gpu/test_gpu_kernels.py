"""Each separation kernel against the CPU's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

from ssbss import kernels
from ssbss.kernels.cuda import matrix_kernels
from ssbss.loop import Update
from ssdb.devices import to_device

pytestmark = pytest.mark.usefixtures("cupy")

BATCH, FRAMES, BINS = 2, 37, 45
SIZES = [(2, 2), (3, 3), (3, 2), (9, 2)]
"""Microphones and sources. Past eight, loops are no longer unrolled."""


def normal(*shape: int) -> np.ndarray:
    parts = np.random.default_rng(shape).normal(size=(*shape, 2))
    return parts.astype(np.float32).view(np.complex64)[..., 0]


def positive(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).lognormal(size=shape).astype(np.float32)


def demixing(mics: int) -> np.ndarray:
    return np.eye(mics, dtype=np.float32)[:, :, None] + normal(BATCH, mics, mics, BINS) / (2 * mics)


def agree(function: Callable[..., Any], *args: np.ndarray, error: float = 1e-5) -> None:
    """Compare the results, and the arguments afterwards."""
    there, here = [to_device(arg, "cuda") for arg in args], [arg.copy() for arg in args]
    found, wanted = function(*there), function(*here)
    if not isinstance(wanted, tuple):
        found, wanted = (found,), (wanted,)
    for actual, desired in zip([*found, *there], [*wanted, *here], strict=True):
        tolerance = error * abs(desired).mean()
        assert np.isfinite(tolerance)
        np.testing.assert_allclose(actual.get(), desired, error, tolerance, strict=True)


@pytest.mark.parametrize(("mics", "sources"), SIZES)
def test_demixing(mics: int, sources: int) -> None:
    args = normal(BATCH, mics, FRAMES, BINS), demixing(mics)[:, :sources], positive(BATCH, BINS)
    agree(kernels.demix, *args[:2])
    agree(kernels.demix_power, *args)
    agree(lambda *each: kernels.demix_power(*each, flat=True), *args)


@pytest.mark.parametrize("width", [1, BINS])
@pytest.mark.parametrize(("mics", "sources"), SIZES)
def test_covariances(mics: int, sources: int, width: int) -> None:
    spectra, variances = normal(BATCH, mics, FRAMES, BINS), positive(BATCH, sources, FRAMES, width)
    agree(kernels.covariances, spectra, demixing(mics), variances, positive(BATCH, BINS))


@pytest.mark.parametrize("update", [Update(False, sweeps=2), Update(True)], ids=["ip", "ip2"])
@pytest.mark.parametrize(("mics", "sources"), SIZES)
def test_updates(mics: int, sources: int, update: Update) -> None:
    spectra, variances = normal(BATCH, mics, FRAMES, BINS), positive(BATCH, sources, FRAMES, BINS)
    covariances = kernels.covariances(spectra, demixing(mics), variances, positive(BATCH, BINS))
    agree(lambda *args: update(*args, sources), covariances, demixing(mics), error=1e-3)


@pytest.mark.parametrize("mics", [2, 3, 9])
def test_inversion(mics: int) -> None:
    agree(kernels.invert, demixing(mics), error=1e-4)


def test_contrast() -> None:
    power = positive(BATCH, 3, FRAMES, BINS)
    agree(kernels.contrast, power, power[::-1].copy())


@pytest.mark.parametrize("rank", [1, 2])
def test_low_rank_update(rank: int) -> None:
    factors = positive(BATCH, 3, FRAMES, rank), positive(BATCH, 3, rank, BINS)
    agree(kernels.update_low_rank, positive(BATCH, 3, FRAMES, BINS), *factors)


def test_blend() -> None:
    rows = np.random.default_rng(0).integers(20, size=(FRAMES, 4))
    agree(kernels.blend, positive(20, BINS), rows, positive(FRAMES, BINS))


def test_an_input_may_have_any_layout_and_precision() -> None:
    spectra, rows = normal(BATCH, 2, FRAMES, BINS), demixing(2)
    awkward = to_device(spectra.astype(complex).repeat(2, axis=-1), "cuda")[..., ::2]
    found = kernels.demix(awkward, to_device(np.asfortranarray(rows), "cuda"))
    np.testing.assert_allclose(found.get(), kernels.demix(spectra, rows), atol=1e-5)


def test_an_output_must_be_as_the_kernel_declares(cupy: Any) -> None:
    matrices, inverses = (to_device(demixing(2), "cuda") for _ in range(2))
    for volume in cupy.zeros((BATCH, BINS)), cupy.zeros((BINS, BATCH), np.float32).T:
        with pytest.raises(TypeError, match="contiguous float32"):
            matrix_kernels(2).launch("invert", 1, matrices, BATCH, BINS, inverses, volume)
