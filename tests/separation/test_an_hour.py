"""A long recording through the command: flat memory, progress, and no voice that hops."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import tqdm

from acoustics import RATE, scene

LOW_RATE = 4000
"""The lowest there is, which keeps this quick."""
SECONDS = 12


def talk(minutes):
    """A mixture and its talkers, (samples, 2). Every few turns, one of them takes a step."""
    rounds = []
    for angles in ([30, 130], [45, 130], [45, 115]):
        images = scene(seconds=SECONDS, angles=angles)[1]
        images[8 * RATE :, 0] = images[: 3 * RATE, 1] = 0
        rounds += [soxr.resample(images.reshape(-1, 4), RATE, LOW_RATE).reshape(-1, 2, 2)] * 3
    images = np.resize(np.concatenate(rounds).astype(np.float32), (minutes * 60 * LOW_RATE, 2, 2))
    hiss = np.random.default_rng(0).standard_normal((len(images), 2), np.float32)
    return images.sum(axis=1) + 1e-4 * hiss, images[..., 0]


@pytest.mark.parametrize("method", ["search", "paper", "iva"])
def test_a_long_recording(command, method, voices, monkeypatch):
    """An hour with the default method, and ten minutes with two that go window by window."""
    minutes, steps, peaks = 60 if method == "search" else 10, [], []
    mixture, truth = talk(minutes)
    monkeypatch.setattr(tqdm.tqdm, "update", lambda _, share: steps.append(share))
    flags = ["--method", method, "--device", "cpu"]
    paper = ["--db", voices.location, "--variant", "ilrma", "--iterations", 3]  # No window sticks.
    flags += {"search": ["--effort", "low"], "paper": paper}.get(method, [])
    for name, length in ("warm", 1), ("short", 3), ("long", minutes):
        soundfile.write(f"{name}.wav", mixture[: length * 60 * LOW_RATE], LOW_RATE)
        steps.clear()
        tracemalloc.start()
        done = command("separate", f"{name}.wav", "-o", "out", *flags)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert done.exit_code == 0
    assert peaks[2] < peaks[1] + 5e6
    assert np.isclose(sum(steps), 1) and max(steps) < 1 / minutes

    outputs = np.stack(
        [soundfile.read(f)[0] for f in sorted(Path("out/long").glob("*.wav"))], axis=1
    )
    parts = (each.reshape(-1, SECONDS * LOW_RATE, 2) for each in (truth, outputs))
    homes = abs(np.einsum("psi,psj->pij", *parts)).argmax(axis=2)
    assert (homes == homes[0]).all() and sorted(homes[0]) == [0, 1]
