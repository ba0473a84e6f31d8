"""Files as people save them, and what the commands do with them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

import ssbss
from acoustics import DEMO, RATE, STEADY, demo, gain, scene, snr
from ssbss.cli.demo import conversation
from ssdb.devices import choose_device

MIXTURE, TRUTH = demo()


def save(name, audio=MIXTURE, *args, **kwargs):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, audio, RATE, *args, **kwargs)


def sources(folder, suffix="wav"):
    return np.stack([soundfile.read(p)[0] for p in sorted(Path(folder).glob(f"*.{suffix}"))], 1)


@pytest.mark.parametrize(
    ("name", "kind", "subtype", "loss"),
    [
        ("a.wav", "WAV", "PCM_U8", 4),
        ("a.WAV", "WAV", "PCM_16", 0.1),
        ("é ü.wav", "WAV", "PCM_24", 0.1),
        ("a.wav", "WAV", "PCM_32", 0.1),
        ("a.wav", "WAVEX", "DOUBLE", 0.1),
        ("a.wav", "RF64", "FLOAT", 0.1),
        ("a.flac", "FLAC", "PCM_24", 0.1),
        ("a.ogg", "OGG", "VORBIS", 5),
        ("a.opus", "OGG", "OPUS", 5),
        ("a.mp3", "MP3", "MPEG_LAYER_III", 5),
    ],
)
def test_every_format(command, clean, method, voices, name, kind, subtype, loss):
    lossy = {"compression_level": 0.1} if kind in ("OGG", "MP3") else {}
    save(name, MIXTURE, subtype, format=kind, **lossy)
    flags = ["--method", method, *(["--db", voices.location] if method == "paper" else [])]
    flags += [f"--{key}={value}" for key, value in STEADY.get(method, {}).items() if lossy]
    assert command("separate", name, "-o", "out", *flags).exit_code == 0
    found = sources(Path("out") / Path(name).stem)
    assert gain(TRUTH, found, MIXTURE) > gain(TRUTH, clean(method).sources, MIXTURE) - loss


def test_a_messy_folder_does_the_rest_and_sums_up_the_failures(command, method, voices):
    for name in ("in/good.wav", "in/deep/also.flac", "in/cut.wav", "in/cut2.flac"):
        save(name)
    for cut in map(Path, ("in/cut.wav", "in/cut2.flac")):
        cut.write_bytes(cut.read_bytes()[:60_000])
    save("in/mono.wav", MIXTURE[:, 0])
    for name in (".DS_Store", "._good.wav", "notes.txt", "text.wav", "talk.m4a"):
        Path("in", name).write_text("not audio")
    done = command("separate", "in", "-o", "out", "--method", method, "--db", voices.location)
    assert done.exit_code == 1
    assert sorted(path.name for path in Path("out").iterdir()) == ["also", "good"]
    heading, *lines = done.stderr.splitlines()
    assert heading == "5 of 7 files failed:"
    causes = "cut.wav: damaged", "cut2.flac: damaged", "two or more", "m4a: not audio", "not audio"
    assert all(cause in line for cause, line in zip(causes, lines, strict=True))


def test_inputs_with_one_name_get_folders_of_their_own(command):
    for name in ("in/a/x.wav", "in/b/x.wav", "in/b/X.flac"):
        save(name)
    assert command("separate", "in", "-o", "out").exit_code == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["a-x", "b-X.flac", "b-x.wav"]


def test_nothing_is_overwritten_unasked_and_nothing_else_when_asked(command):
    save("x.wav", scene(3, 3)[0])
    command("separate", "x.wav", "-o", "out", "--sources", 3)
    before = sources("out/x")
    Path("out/x/notes.txt").write_text("mine")
    refused = command("separate", "x.wav", "-o", "out")
    assert refused.exit_code == 1 and "--overwrite" in refused.stderr
    assert (sources("out/x") == before).all()
    assert command("separate", "x.wav", "-o", "out", "--overwrite", "--sources", 2).exit_code == 0
    assert sources("out/x").shape[1] == 2
    assert Path("out/x/notes.txt").read_text() == "mine"


def test_earlier_outputs_are_not_taken_for_inputs(command):
    save("x.wav")
    for _ in range(2):
        assert command("separate", ".", "-o", "out", "--overwrite").exit_code == 0


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize("scale", [8, 1e-7])
def test_outputs_are_neither_clipped_nor_rescaled_one_by_one(command, clean, suffix, scale):
    save("x.wav", MIXTURE * scale, "FLOAT")
    done = command("separate", "x.wav", "-o", "out", "--format", suffix, "--json")
    (entry,) = json.loads(done.stdout)
    assert (entry["gain"] == 1) == (suffix == "wav")
    assert snr(clean("search").sources * scale * entry["gain"], sources("out/x", suffix)) > 40


def test_channels_count_from_one(command):
    mixture, images = scene(2, 3)
    save("x.wav", mixture, "FLOAT")
    command("separate", "x.wav", "-o", "one", "--channels", "2,3", "--reference", 3)
    assert snr(images[..., 2], sources("one/x")) > 10
    command("separate", "x.wav", "-o", "all", "--images", "--reference", 2)
    assert min(snr(images[..., mic], sources("all/x")[..., mic]) for mic in range(3)) > 10


@pytest.mark.skipif(sys.platform == "win32", reason="such names cannot exist")
def test_names_stay_text(command):
    save("\x1b[31m<b>=1+1.wav")
    done = command("separate", ".", "-o", "out")
    assert [path.name for path in Path("out").iterdir()] == ["%1B[31m%3Cb%3E=1+1"]
    assert done.exit_code == 0 and "\x1b" not in done.output


def test_mistakes_are_one_line(command):
    save("x.wav")
    assert command("separate", "x.wav", "-o", "out", "--sorces", 2).exit_code == 2
    mistakes = [("--db", "none.zarr"), ("--search", "none"), ("--method", "paper")]
    mistakes += [("--device", "cuda")] * (choose_device("auto") == "cpu")
    for mistake in mistakes:
        done = command("separate", "x.wav", "-o", "out", *mistake)
        assert done.exit_code == 1 and len(done.stderr.splitlines()) == 1
    assert not list(Path().glob("out/*"))


def test_scores_of_known_errors():
    random = np.random.default_rng(0)
    truth, noise = random.normal(size=(2, 400_000, 2))
    estimates = truth + 0.1 * truth[:, ::-1] + 0.1 * noise
    scores = ssbss.evaluate(truth, estimates[:, ::-1], truth.sum(axis=1))
    assert scores.order.tolist() == [1, 0]
    found = scores.sir, scores.sar, scores.sdr, scores.si_sdr, scores.sdr_gain, scores.si_sdr_gain
    assert_allclose(np.array(found).T, [[20, 20, 17, 17, 17, 17]] * 2, atol=0.15)


def test_evaluate_scores_files_or_separates_itself(command, clean):
    save("mix/a.wav")
    for n in range(2):
        save(f"ref/a-{n}.wav", TRUTH[:, n])
    command("separate", "mix", "-o", "out")
    files = json.loads(command("evaluate", "mix", "-r", "ref", "-e", "out", "--json").stdout)
    expected = gain(TRUTH, clean("search").sources, MIXTURE)
    assert files["out"]["mean"]["sdr_gain"] == pytest.approx(expected, abs=0.05)
    table = command("evaluate", "mix", "-r", "ref", "--method", "search", "--method", "iva").stdout
    _, default, iva = (line.split() for line in table.splitlines())
    assert float(iva[5]) < float(default[5]) == pytest.approx(expected, abs=0.05)
    shutil.copy("out/a/" + sorted(p.name for p in Path("out/a").glob("*.wav"))[0], "out/a/x.wav")
    assert "one shape" in command("evaluate", "mix", "-r", "ref", "-e", "out").stderr


def test_a_silent_reference_stops_only_its_own_mixture(command):
    for name, level in [("a", 0), ("b", 1)]:
        save(f"mix/{name}.wav", MIXTURE[:RATE])
        for n in range(2):
            save(f"ref/{name}-{n}.wav", TRUTH[:RATE, n] * level**n)
            save(f"out/{name}-{n}.wav", MIXTURE[:RATE, n])
    done = command("evaluate", "mix", "-r", "ref", "-e", "out", "--json")
    assert list(json.loads(done.stdout)["out"]["mixes"]) == ["b"]
    assert done.exit_code == 1 and "a.wav: reference 2 is silent" in done.stderr


def test_the_demo_runs_twice_names_three_on_two_microphones_and_reports_their_gain(command):
    command("demo")
    printed, folder = command("demo").stdout, Path("ssbss-demo/conversation")
    assert "Found 3 talkers" in printed and "2 microphones" in printed
    times = re.findall(r"(\w+)\.wav  \(talks for ([\d.]+) s, \d+% sure", printed)
    assert [name for name, _ in times] == ["ljspeech", "john", "cori"]
    assert_allclose([float(seconds) for _, seconds in times], [9.4, 11.6, 7.7], atol=0.8)
    assert len((folder / "turns.rttm").read_text().splitlines()) == 8
    assert (folder / "report.html").exists()
    audio, truth = soundfile.read("ssbss-demo/conversation.wav")[0], conversation()[1]
    scores = ssbss.evaluate(truth, sources(folder), audio)
    assert scores.order.tolist() == [0, 1, 2] and scores.sdr_gain.min() > 20
    (rise,) = re.findall(r"SDR rose by ([\d.]+) dB", printed)
    assert float(rise) == pytest.approx(scores.sdr_gain.mean(), abs=0.06)
    assert sum(path.stat().st_size for path in DEMO.rglob("*")) < 2e6


def test_help_imports_nothing_heavy():
    code = (
        "import sys, ssbss.cli, ssdb.cli\n"
        "for main in (ssbss.cli.main, ssdb.cli.main): main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'numba', 'zarr'} & sys.modules.keys()"
    )
    assert "separate" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_overwriting_spares_files_that_ssbss_did_not_write(command):
    save("source1/source1.wav")
    before = Path("source1/source1.wav").read_bytes()
    done = command("separate", "source1/source1.wav", "-o", ".", "--overwrite")
    assert done.exit_code == 1 and "not written by ssbss" in done.stderr
    assert [path.read_bytes() for path in Path("source1").iterdir()] == [before]


def test_an_interrupt_stops_every_file_and_leaves_nothing(command):
    for name in "ab":
        save(f"in/{name}.wav", np.tile(MIXTURE, (40, 1)))
    shares = []

    def interrupt(share):
        shares.append(share)
        if len(shares) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        separator = ssbss.Separator(method="iva", device="cpu")
        ssbss.separate_files(separator, ssbss.plan("in", "out"), watch=interrupt)
    assert not list(Path("out").iterdir())
