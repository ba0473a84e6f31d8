"""Count a speech recogniser's word errors on separated meetings, for each talker.

\b
    pip install faster-whisper transformers torch
    ct2-transformers-converter --model openai/whisper-base --output_dir base \\
        --copy_files tokenizer.json
    SSBSS_DATA=DATA python tools/bench_words.py --whisper base --only recorder --cache DIR

Without --whisper it takes pocketsphinx (pip install pocketsphinx).

Every true turn is cut from its talker's track and recognised. Errors are counted against what the
recogniser makes of the same turn of the dry voice, in percent of those words. ssbss is told
nothing; the baseline, after WPE, is told the turns. A talker with no track loses every word, and
a recogniser that runs on and on loses no more.
"""

import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np
import soundfile
from scipy.optimize import linear_sum_assignment

import gss
import ssbss
from measuring import heading, row
from meeting_scores import Turns
from meetings import SCENES, Case, only_option, rendered, seconds_option
from scenes import FOLDER, RATE, data_option

CONTENDERS = {
    "Default": {},
    "--clean": {"clean": True},
    "--clean --linear": {"clean": True, "linear": True},
}
MARGIN = RATE // 10
"""Samples to each side of a turn."""
PASSAGE = 24 * RATE
"""Turns are joined up to this many samples: Whisper takes as long for a word as for 30 s."""

Recogniser = Callable[[np.ndarray], str]


def whisper(model: Path) -> Recogniser:
    from faster_whisper import WhisperModel

    loaded = WhisperModel(str(model), device="cpu", compute_type="int8")
    options = {"language": "en", "beam_size": 1, "temperature": 0, "max_new_tokens": 120}

    def recognise(sound: np.ndarray) -> str:
        found, _ = loaded.transcribe(
            sound, without_timestamps=True, no_speech_threshold=None, **options
        )
        return " ".join(each.text for each in found)

    return recognise


def sphinx() -> Recogniser:
    from pocketsphinx import Decoder

    # Its second and third passes double the time, and treat no contender differently.
    decoder = Decoder(samprate=RATE, fwdflat=False, bestpath=False, loglevel="FATAL")

    def recognise(sound: np.ndarray) -> str:
        # A step of dither, as any microphone has: the dry voices lie in digital silence.
        samples = sound * 32_000 + np.random.default_rng(0).normal(size=len(sound))
        decoder.reinit_feat()  # It would remember the last turn's noise.
        decoder.start_utt()
        decoder.process_raw(samples.round().astype(np.int16).tobytes(), full_utt=True)
        decoder.end_utt()
        return found.hypstr if (found := decoder.hyp()) else ""

    return recognise


def passages(spans: Sequence[slice], longest: int) -> list[list[slice]]:
    """Turns with their margins, in runs of up to that many samples, or else singly."""
    runs: list[list[slice]] = []
    for span in (slice(max(each.start - MARGIN, 0), each.stop + MARGIN) for each in spans):
        if not runs or sum(each.stop - each.start for each in [*runs[-1], span]) > longest:
            runs.append([])
        runs[-1].append(span)
    return runs


def words(recognise: Recogniser, track: np.ndarray, passage: list[slice]) -> list[str]:
    sound = np.concatenate([np.pad(track[span], MARGIN) for span in passage])
    sound = (sound / (2 * abs(sound).max() + 1e-30)).astype(np.float32)
    return re.findall(r"[\w']+", recognise(sound).lower())


def errors(said: Sequence[str], heard: Sequence[str]) -> int:
    """The fewest words to replace, leave out and put in."""
    costs = list(range(len(heard) + 1))
    for count, word in enumerate(said, 1):
        before, costs = costs, [count]
        for at, other in enumerate(heard):
            costs.append(min(before[at] + (word != other), before[at + 1] + 1, costs[at] + 1))
    return costs[-1]


def by_talker(result: ssbss.Result, turns: Turns) -> np.ndarray:
    """For each talker, the track whose turns share the most time with theirs, or silence."""
    shared = np.zeros((len(turns), len(result.names)))
    for talker, spans in enumerate(turns):
        for span in spans:
            for turn in result.turns:
                both = min(span.stop, turn.end * RATE) - max(span.start, turn.start * RATE)
                shared[talker, turn.source] += max(both, 0)
    tracks = np.zeros((len(turns), len(result.sources)))
    talkers, sources = linear_sum_assignment(shared, maximize=True)
    tracks[talkers] = result.sources.T[sources]
    return tracks


def counted(case: Case, recogniser: Recogniser, longest: int) -> np.ndarray:
    """For each talker: their words, then the errors of the baseline and of each contender."""
    audio, turns = soundfile.read(case.mix)[0], case.turns()
    spread = case.scene.array in ("close", "spread", "worn")
    outputs = [gss.separate(gss.dereverberated(audio), turns, spread)]
    outputs += [by_talker(ssbss.separate(audio, RATE, **o), turns) for o in CONTENDERS.values()]
    counts = np.zeros((len(turns), 1 + len(outputs)), int)
    for talker, spans in enumerate(turns):
        dry = soundfile.read(case.truth(talker, "dry"))[0]
        for passage in passages(spans, longest):
            said = words(recogniser, dry, passage)
            wrong = [errors(said, words(recogniser, each[talker], passage)) for each in outputs]
            counts[talker] += np.minimum([len(said), *wrong], len(said))
    return counts


@click.command(help=__doc__)
@data_option
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@seconds_option
@only_option
@click.option("--case", "number", type=click.IntRange(0), default=1, show_default=True)
@click.option("--cache", type=FOLDER, help="Keep the rendered meetings here.")
@click.option("--whisper", "model", type=FOLDER, help="A Whisper model for CTranslate2.")
def main(
    data: Path,
    seed: int,
    seconds: int,
    only: tuple[str, ...],
    number: int,
    cache: Path | None,
    model: Path | None,
) -> None:
    def show(scene: str, talker: object, counts: np.ndarray) -> None:
        row(scene, talker, counts[0], *(f"{n / max(counts[0], 1):.1%}" for n in counts[1:]))

    recogniser, longest = (whisper(model), PASSAGE) if model else (sphinx(), 0)
    totals = []
    heading("Scene", "Talker", "Words", "Baseline", *CONTENDERS)
    with tempfile.TemporaryDirectory() as scratch:
        out = (cache or Path(scratch)) / f"seed{seed}-{seconds}s"
        for name in only or SCENES:
            for case in [*rendered(name, data, out, seed, seconds, number + 1)][number:]:
                counts = counted(case, recogniser, longest)
                for talker, own in enumerate(counts, 1):
                    show(name, talker, own)
                totals.append(counts.sum(axis=0))
                show(name, "all", totals[-1])
    if len(totals) > 1:
        show("all", "all", np.sum(totals, axis=0))


if __name__ == "__main__":
    main()
