"""Whole separations on the GPU against the CPU, on the demo's speech."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner
from scipy.signal import fftconvolve

import ssbss
import ssdb
from conversations import CORI, JOHN, LJ, assert_turns, conversation
from ssbss.cli.separate import separate as separate_command
from ssbss.pipeline import batches as together
from ssbss.search.ladder import Ladder
from ssdb.devices import device_of, to_device
from ssdb.framing import fft

pytestmark = pytest.mark.usefixtures("cupy")

DEMO = Path(ssbss.__path__[0], "data", "demo")
RATE = 4000
"""The lowest there is, which keeps the emulator quick."""

METHODS: dict[str, dict[str, Any]] = {
    "iva": {"method": "iva", "update": "ip"},
    "ica": {"method": "ica"},
    "ilrma": {"method": "ilrma"},
    "paper": {"method": "paper"},
    "paper+c": {"method": "paper", "variant": "centroids"},
    "paper+ilrma": {"method": "paper", "variant": "ilrma"},
    "search": {"effort": "low"},
}


def read(name: str) -> np.ndarray:
    return soxr.resample(*soundfile.read(DEMO / name), RATE)


@pytest.fixture(scope="module")
def mixture() -> np.ndarray:
    return read("mixture.flac")[: 2 * RATE]


@pytest.fixture(scope="module")
def database(tmp_path_factory: pytest.TempPathFactory) -> ssdb.Database:
    voices = [DEMO / "voices" / name / "01.flac" for name in ("john", "ljspeech")]
    path = tmp_path_factory.mktemp("gpu") / "voices.zarr"
    return ssdb.build(path, voices, framing=ssdb.Framing(RATE, 512, 128))


@pytest.fixture(params=METHODS)
def options(request: pytest.FixtureRequest, database: ssdb.Database) -> dict[str, Any]:
    chosen = METHODS[request.param] | {"iterations": 2}
    return chosen | {"database": database} if chosen.get("method") == "paper" else chosen


def assert_alike(found: np.ndarray, wanted: np.ndarray) -> None:
    """A difference 40 dB down leaves room for near-ties that fall the other way."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    assert np.linalg.norm(found - wanted) < 0.01 * np.linalg.norm(wanted)


def assert_as_on_cpu(recordings: list[np.ndarray], rate: int = RATE, **options: Any) -> None:
    batch = ssbss.Separator(device="cuda", **options).separate_many(recordings, rate)
    for audio, found in zip(recordings, batch, strict=True):
        wanted = ssbss.separate(audio, rate, device="cpu", **options)
        assert_alike(found.sources, wanted.sources)
        assert_alike(found.objective, wanted.objective)
        assert [turn.source for turn in found.turns] == [turn.source for turn in wanted.turns]
        assert found.filters.starts == wanted.filters.starts
        if wanted.matches is not None:
            assert np.mean(found.matches == wanted.matches) > 0.98


def test_a_batch_gives_what_the_cpu_gives_one_by_one(
    mixture: np.ndarray, options: dict[str, Any]
) -> None:
    assert_as_on_cpu([mixture[:RATE], mixture[RATE:]], **options)


@pytest.mark.parametrize("sources", [2, 3])
def test_three_microphones(mixture: np.ndarray, sources: int) -> None:
    third = read("voices/john/02.flac")[: len(mixture), None] * [0.2, -0.3, 0.5]
    audio = np.column_stack([mixture, mixture[:, 0]]) + third
    assert_as_on_cpu([audio[:RATE]], sources=sources, effort="low", images=True)


def test_the_default_settings_at_a_high_rate() -> None:
    audio = soxr.resample(*soundfile.read(DEMO / "mixture.flac"), 24_000)
    assert_as_on_cpu([audio[12_000:18_000]], 24_000, sources=2, iterations=1)


def test_talkers_who_change_places(mixture: np.ndarray) -> None:
    audio = np.concatenate([mixture, mixture[:, ::-1] * [1, -1]])
    options: dict[str, Any] = {"sources": 2, "effort": "low"}
    assert len(ssbss.separate(audio, RATE, device="cpu", **options).filters.starts) > 1
    assert_as_on_cpu([audio], **options)


def test_a_batch_of_unlike_recordings(mixture: np.ndarray, monkeypatch: pytest.MonkeyPatch) -> None:
    """There is memory for two at a time."""
    monkeypatch.setattr(together, "free_bytes", lambda _: 4 * RATE * together._BYTES_PER_SAMPLE)
    one = mixture[:RATE]
    gap = one * (abs(np.arange(RATE) - 2000) > 400)[:, None]
    alone = fftconvolve(one[:, :1], [[1, 0], [0.2, 1], [0, 0.3]], axes=0)[:RATE] + one * 1e-2
    recordings = [one * [1e-6, 3e-6] + 1e-5, gap, (one * 2e4).astype(np.int16), alone, one[::-1]]
    assert_as_on_cpu([*recordings, np.column_stack([0 * one[:, 0], one])], method="iva")


def test_a_conversation(mixture: np.ndarray, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("ssbss.pipeline.driver.CLIP", 1)
    dry = read("voices/john/02.flac")[: 2 * RATE, None]
    alone = fftconvolve(dry, [[0.5, 0], [0.1, -0.4], [0, 0.15]], axes=0)[: len(dry)]
    hiss = np.random.default_rng(0).normal(0, 3e-3, alone.shape)
    assert_as_on_cpu([np.concatenate([alone + hiss, mixture])], effort="low")
    assert_as_on_cpu([alone + hiss], effort="low")


def test_more_talkers_than_microphones() -> None:
    script = (JOHN, 20, 0.5, 4), (LJ, 160, 3.5, 7), (CORI, 90, 6.5, 10)
    audio = soxr.resample(conversation(script)[0], 16_000, RATE)
    assert_turns(ssbss.listen(audio, RATE).turns, script)
    assert_as_on_cpu([audio], effort="low")


@pytest.mark.parametrize("options", [{"images": True}, {"linear": True}])
def test_given_turns(mixture: np.ndarray, options: dict[str, Any]) -> None:
    """Somebody alone in loud noise, a pause, and then two who are never alone."""
    alone = read("voices/john/02.flac")[: 2 * RATE, None] * [0.5, -0.4]
    audio = np.concatenate([alone, np.zeros((2 * RATE, 2)), mixture])
    audio += np.random.default_rng(0).normal(0, 0.3 * alone.std(), audio.shape)
    assert_as_on_cpu([audio], turns=[(0, 2, "a"), (4, 6, "b"), (4, 6, "c")], **options)


def test_several_windows_and_digital_silence(mixture: np.ndarray) -> None:
    audio = np.concatenate([mixture, np.zeros((28 * RATE, 2)), mixture])
    assert_as_on_cpu([audio], method="iva", iterations=2)


def test_a_strategy_on_the_cpu_drives_the_gpu(mixture: np.ndarray, database: ssdb.Database) -> None:
    search = ssdb.searcher(database, device="cpu")
    assert_as_on_cpu([mixture[:RATE]], method="paper", search=search, iterations=2)


def test_a_stream(mixture: np.ndarray) -> None:
    def streamed(device: str) -> np.ndarray:
        stream = ssbss.Stream(RATE, 2, effort="low", device=device)
        return np.concatenate([stream.process(mixture[: 5 * RATE // 4]), stream.finish()])

    assert_alike(streamed("cuda"), streamed("cpu"))


def test_the_loop_moves_nothing(
    mixture: np.ndarray, options: dict[str, Any], transfers: Counter[str]
) -> None:
    signals = to_device(
        (mixture / mixture.std()).T[None, :, : RATE // 2].astype(np.float32), "cuda"
    )
    moved = []
    for iterations in (1, 3):
        method = ssbss.Separator(device="cuda", **options | {"iterations": iterations}).method(RATE)
        method.solve(signals)  # The first run uploads windows and the like.
        before = transfers.copy()
        method.solve(signals)
        moved.append(transfers - before)
    assert moved[0] == moved[1]
    if options.get("variant") != "ilrma":  # It makes a table of its bases, between two loops.
        # Before their loop, the published methods look once at where the spectrum ends.
        assert moved[0]["to host"] == (options.get("method", "search") != "search")


def test_the_command_solves_files_of_one_length_together(
    mixture: np.ndarray, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    recordings = {"a": mixture[:RATE], "b": mixture[RATE:], "c": mixture[: RATE // 2]}
    for name, audio in recordings.items():
        soundfile.write(tmp_path / f"{name}.wav", audio, RATE, "DOUBLE")
    (tmp_path / "d.wav").write_text("not audio")
    batches, solve = [], Ladder.solve

    def recorded(self: Ladder, signals: Any) -> Any:
        batches.append(len(signals))
        return solve(self, signals)

    monkeypatch.setattr(Ladder, "solve", recorded)
    args = [
        tmp_path,
        "-o",
        tmp_path / "out",
        "--sources=2",
        "--device=cuda",
        "--effort=low",
        "--json",
    ]
    *good, bad = json.loads(CliRunner().invoke(separate_command, list(map(str, args))).stdout)
    assert sorted(batches) == [1, 2]
    assert bad["error"]
    for audio, done in zip(recordings.values(), good, strict=True):
        found = [soundfile.read(each["file"], dtype="float32")[0] for each in done["sources"]]
        wanted = ssbss.separate(audio, RATE, sources=2, effort="low", device="cpu").sources
        assert_alike(np.column_stack(found), wanted)


@pytest.mark.parametrize("bins", [5, 9, 12])
def test_the_inverse_transform_ignores_what_scipy_ignores(bins: int) -> None:
    spectra = np.random.default_rng(0).normal(size=(3, bins, 2)).view(complex)[..., 0]
    there = to_device(spectra, "cuda")
    np.testing.assert_allclose(fft("cuda").irfft(there, 16).get(), fft("cpu").irfft(spectra, 16))
    np.testing.assert_array_equal(there.get(), spectra)


def test_auto_takes_the_gpu_only_where_it_is_quicker(
    mixture: np.ndarray, database: ssdb.Database, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    devices, solve = [], Ladder.solve
    monkeypatch.setattr("ssbss.separator.GPU_BATCH", 2)
    monkeypatch.setattr(Ladder, "solve", lambda *a: devices.append(device_of(a[1])) or solve(*a))
    clip, options = mixture[: RATE // 2], {"sources": 2, "effort": "low"}
    separator = ssbss.Separator(**options)
    separator.separate(clip, RATE)
    separator.separate_many([clip] * 2, RATE)
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", clip, RATE)
        line = [str(tmp_path), "-o", f"{tmp_path}-{name}", "--sources=2", "--effort=low"]
        assert CliRunner().invoke(separate_command, line).exit_code == 0
    assert devices == ["cpu", "cuda"] * 2
    assert separator.for_batch(2, [2, 60]).device == "cpu"
    assert ssbss.Separator().for_batch(2, [2, 2]).device == "cpu"
    assert ssbss.Separator(method="paper", database=database).device == "cuda"
