"""Separating files of any length into folders."""

from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Literal

import numpy as np

import ssdb
from ssdb import Error, InputError, safe_filename
from ssdb.threads import spread

from ..naming import Named
from ..pipeline.batches import in_batches
from ..pipeline.blind import is_one_window
from ..pipeline.driver import Watch
from ..pipeline.pieces import Job, Piece
from ..recording.mixes import Mix, name_of, opened, path_of
from ..separator import Separator
from ..talkers import rttm
from ..talkers.turns import Turn
from . import folders
from .folders import TURNS

if TYPE_CHECKING:
    from ..recording.clocks import Device

Ready = tuple[Job, list[Piece]]
"""A recording that is solved, and only needs writing."""

_LISTENING = 0.3
"""About its share of the time."""
_FLAC_CHANNELS = 8
_FILES_PER_BATCH = 256


@dataclass(frozen=True)
class Output:
    """How sources are written."""

    format: Literal["wav", "flac"] = "wav"
    overwrite: bool = False
    report: bool = False
    """Also write report.html."""

    def __post_init__(self) -> None:
        if self.format not in ("wav", "flac"):
            raise InputError(f"unknown format {self.format!r}: choose wav or flac")


@dataclass(frozen=True)
class Separated:
    """What became of one recording."""

    mix: Path
    """Its file, or for several devices their folder or first file."""
    files: tuple[Path, ...] = ()
    """The audio files, then the turns, and then the report if there is one."""
    voices: tuple[Named, ...] = ()
    """One for each audio file."""
    gain: float = 1.0
    """Applied to all of them, so that FLAC holds them."""
    problem: str | None = None
    turns: tuple[Turn, ...] = ()
    """Their sources count the audio files."""
    references: tuple[int, ...] = ()
    """For each audio file, the channel as which its talker is heard."""
    notes: tuple[str, ...] = ()
    """What was unusual about the input, and what was done about it."""
    devices: tuple["Device", ...] = ()
    """For a file from each, how their clocks compare."""


def separate_files(
    separator: Separator,
    planned: Sequence[tuple[Mix, Path]],
    output: Output | None = None,
    watch: Watch = lambda _: None,
) -> list[Separated]:
    """Work through a `plan`. A file that fails has a `problem`, and does not stop the others."""
    output = output or Output()
    separator = separator.for_batch(len(planned), (_seconds(mix) for mix, _ in planned))
    if separator.device == "cpu":
        return _spread(separator, planned, output, watch, {})
    done = []
    for first in range(0, len(planned), _FILES_PER_BATCH):
        tasks = planned[first : first + _FILES_PER_BATCH]
        ready = _solved_together(separator, [mix for mix, _ in tasks])
        written = iter(
            _spread(separator, [task for task in tasks if task[0] in ready], output, watch, ready)
        )
        done += [
            next(written) if mix in ready else _separate(separator, mix, folder, output, watch)
            for mix, folder in tasks
        ]
    return done


def _seconds(mix: Mix) -> float:
    """By its header. A file that fails here does so again in its turn, and is reported then."""
    try:
        header = ssdb.audio.info(mix) if isinstance(mix, Path) else None
    except (Error, OSError):
        return 0
    return header.samples / header.rate if header and header.samples else np.inf


def _spread(
    separator: Separator,
    planned: Sequence[tuple[Mix, Path]],
    output: Output,
    watch: Watch,
    ready: dict[Mix, Ready],
) -> list[Separated]:
    """On every core. If one thread is interrupted, the others stop after their current piece."""
    stopping = Event()

    def heeding(share: float) -> None:
        if stopping.is_set():
            raise CancelledError
        watch(share)

    def work(task: tuple[Mix, Path]) -> Separated:
        try:
            return _separate(separator, *task, output, heeding, ready.get(task[0]))
        except CancelledError:
            return Separated(path_of(task[0]), problem="interrupted")
        except BaseException:
            stopping.set()
            raise

    try:
        return spread(work, planned)
    finally:
        stopping.set()


def _solved_together(separator: Separator, mixes: list[Mix]) -> dict[Mix, Ready]:
    def short(mix: Mix) -> Job | None:
        """A file that fails here does so again in its turn, and is reported then."""
        with suppress(Error, OSError):
            header = ssdb.audio.info(mix) if isinstance(mix, Path) else None
            if header and header.samples and is_one_window(header.samples, header.rate):
                with opened(mix) as source:
                    return separator.driver.job(separator.driver.checked(source, name_of(mix)))
        return None

    jobs = {mix: job for mix in mixes if (job := short(mix))}
    with suppress(Error, OSError, MemoryError):
        return dict(zip(jobs, in_batches([*jobs.values()], lambda *done: done), strict=True))
    return {}


def _separate(
    separator: Separator,
    mix: Mix,
    folder: Path,
    output: Output,
    watch: Watch,
    ready: Ready | None = None,
) -> Separated:
    progress = _Progress(watch)
    targeted = separator.settings.target is not None
    staged = folders.staged(folder, mix, output.overwrite, targeted=targeted)
    try:
        with staged as stage, ExitStack() as stack:
            if ready:
                job, pieces = ready[0], iter(ready[1])
            else:
                recording = separator.driver.checked(stack.enter_context(opened(mix)), name_of(mix))
                job = separator.driver.job(recording, progress.part(_LISTENING))
                pieces = job.pieces()
            done = _write(separator, path_of(mix), job, pieces, stage, output, progress.part(1))
            progress.part(1)(1)
    except (Error, OSError, MemoryError) as error:
        progress.part(1)(1)
        return Separated(path_of(mix), problem=problem_with(path_of(mix), error))
    return replace(done, files=tuple(folder / file.name for file in done.files))


def problem_with(mix: Path, error: BaseException) -> str:
    """One line that names the file."""
    return f"{mix}: {str(error).removeprefix(f'{mix}: ') or 'not enough memory'}"


class _Progress:
    """Makes a file's shares add up to one, whichever steps it takes."""

    def __init__(self, watch: Watch) -> None:
        self._watch, self._left = watch, 1.0

    def part(self, size: float) -> Watch:
        """For a step that takes that much of what is left."""
        whole = size * self._left

        def advance(share: float) -> None:
            self._left -= share * whole
            self._watch(share * whole)

        return advance


def _write(
    separator: Separator,
    mix: Path,
    job: Job,
    pieces: Iterable[Piece],
    stage: Path,
    output: Output,
    watch: Watch,
) -> Separated:
    """Names are known only at the end, so tracks are written under their numbers first."""
    recording = job.recording
    channels = recording.mics if separator.settings.images else 1
    if output.format == "flac" and channels > _FLAC_CHANNELS:
        raise InputError(f"FLAC holds at most {_FLAC_CHANNELS} channels: write WAV instead")
    drafts = [stage / f".{track}.wav" for track in range(job.tracks)]
    tracks, peak, report = separator.tracks(job), 0.0, None
    rising = np.argsort(recording.channels.used)
    if output.report:
        from .report import Report

        report = Report(separator, job, mix)
    with ExitStack() as stack:
        files = [
            stack.enter_context(folders.writing(draft, recording.rate, channels, recording.samples))
            for draft in drafts
        ]
        for piece in pieces:
            for track, file in enumerate(files):
                sound = (
                    piece.sources[track] if piece.images is None else piece.images[rising, track]
                )
                file.write(sound.T)
                if output.format == "flac":
                    peak = max(peak, float(abs(sound).max(initial=0)))
            tracks.hear(piece)
            if report:
                report.see(piece)
            watch(piece.sources.shape[1] / recording.samples)
    cast, gain = tracks.cast(), folders.gain_for_flac(peak)
    extras, problem = [], None
    try:
        extras = [stage / report.write(stage, cast, drafts)] if report else []
    except (Error, OSError, MemoryError) as error:
        (stage / "report.html").unlink(missing_ok=True)
        problem = f"{problem_with(mix, error)} (the tracks were written, but no report)"
    paths = [stage / f"{safe_filename(each.name)}.{output.format}" for each in cast.voices]
    for track, path in zip(cast.tracks, paths, strict=True):
        if output.format == "flac":
            folders.to_flac(drafts[track], path, gain)
        else:
            drafts[track].rename(path)
    for draft in drafts:
        draft.unlink(missing_ok=True)
    (stage / TURNS).write_text(rttm.text(cast.meeting, recording.name or ""), "utf-8")
    written = *paths, stage / TURNS, *extras
    found = cast.meeting.turns, cast.references, cast.notes, recording.devices
    return Separated(mix, written, cast.voices, gain, problem, *found)
