"""Gathering what a report shows, and filling in its template."""

import base64
import io
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

import jinja2
import numpy as np

import ssdb
from ssdb import Database
from ssdb.devices import to_device

from ...naming import Named
from ...pipeline.blind import Blind
from ...pipeline.pieces import Job, Piece
from ...pipeline.tracks import Cast
from ...pipeline.widened import Widened
from ...separator import Separator
from . import pictures
from .curves import curves
from .matches import matches
from .outline import Outline
from .pictures import Picture, Spectrogram
from .sound import Encoding, Selection, excerpts
from .timeline import Timeline

NAME = "report.html"

_HEADROOM = 0.8
"""The loudest sample of all players. MP3 overshoots a little."""

Signal = Callable[[], Iterator[np.ndarray]]
"""Each call reads one channel again, in blocks."""


@dataclass(frozen=True)
class Track:
    """The mixture or an output."""

    voice: Named | None
    channel: int
    audio: Path | None
    """None if it is silent throughout."""
    spectrogram: bytes
    variances: bytes | None
    decibels: float
    """Its energy, against the mixture's."""

    @property
    def name(self) -> str:
        return ssdb.printable(self.voice.name) if self.voice else "Mixture"


class Report:
    """Watches one recording being separated, in flat memory, and then writes its page."""

    def __init__(self, separator: Separator, job: Job, mix: Path) -> None:
        self._separator, self._recording, self._mix = separator, job.recording, mix
        self._framing, self._rate = job.framing, job.recording.rate
        solved = job.job if isinstance(job, Widened) else job
        self._method = solved.method if isinstance(solved, Blind) else None
        self._seconds, self._given = job.recording.seconds, job.labels
        self._variances = [Picture(self._seconds, self._rate) for _ in range(job.tracks)]
        self._starts: list[float] = []
        self._objective = np.empty(0)

    def see(self, piece: Piece) -> None:
        for stretch in piece.stretches:
            variances = to_device(stretch.variances, "cpu")
            for track, own in zip(stretch.tracks, variances, strict=True):
                self._variances[track].add(stretch.seconds, self._framing, own)
            before = self._objective if self._starts else 0
            self._objective = to_device(stretch.objective, "cpu") + before
            self._starts.append(max(stretch.start, 0) / self._rate)

    def write(self, folder: Path, cast: Cast, sources: Sequence[Path]) -> str:
        """Write the page, given the audio file of each track. Returns its name."""
        recording, database = self._recording, self._separator.database
        channels = [min(cast.references, default=recording.channels.used[0]), *cast.references]
        signals: list[Signal] = [partial(self._mixture, channels[0])]
        for track, channel in zip(cast.tracks, cast.references, strict=True):
            signals.append(partial(self._output, sources[track], channel))
        outlines = [Outline.of(signal(), recording.samples, self._rate) for signal in signals]
        peak = max(float(each.peaks.max()) for each in outlines)
        signals = [partial(_scaled, signal, _HEADROOM / peak) for signal in signals]
        timeline = Timeline.of(cast.meeting, self._seconds)
        selection = Selection.of(outlines, [lane.turns for lane in timeline.lanes])
        encoding = Encoding.fitting(selection.seconds, self._rate)
        outputs = [signal() for signal in signals[1:]]
        found = matches(self._separator, outputs, recording.samples, self._rate)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            tracks = []
            drawn = self._pictures(signals, cast.voices)
            for index, voice in enumerate([None, *cast.voices]):
                audio = None
                if spans := selection.spans[index]:
                    audio = Path(scratch, f"{index}.mp3")
                    encoding.write(excerpts(signals[index](), spans, self._rate), self._rate, audio)
                decibels = 10 * math.log10(outlines[index].energy / outlines[0].energy + 1e-12)
                tracks.append(Track(voice, channels[index], audio, *drawn[index], decibels))
            page = _template().stream(
                title=ssdb.printable(self._mix.name or self._mix.resolve().name),
                seconds=self._seconds,
                rate=self._rate,
                channels=sorted(recording.channels.used),
                all_channels=len(recording.channels.offsets),
                devices=[(self._shareable(each), each.channels) for each in recording.devices],
                notes=[self._shareable(note) for note in cast.notes],
                settings=self._separator.settings,
                database=database if isinstance(database, Database) else None,
                tracks=tracks,
                given=self._given,
                timeline=timeline,
                encoding=encoding,
                only_turns=selection.only_turns,
                data={
                    "seconds": self._seconds,
                    "overlaps": timeline.overlaps,
                    "turns": [[], *(lane.turns for lane in timeline.lanes)],
                    "spans": selection.spans,
                    "cell": outlines[0].cell / self._rate,
                    "outlines": ["".join(_base64(each.heights(peak))) for each in outlines],
                    "matches": found and asdict(found),
                },
                curves=curves(self._objective, self._framing, self._method),
                stretches=len(self._starts),
                frequencies=pictures.frequency_ticks(self._rate),
                range_db=pictures.RANGE_DB,
                column_seconds=self._seconds / pictures.COLUMNS,
            )
            with (folder / NAME).open("w", encoding="utf-8") as file:
                file.writelines(page)
        return NAME

    def _pictures(
        self, signals: Sequence[Signal], voices: Sequence[Named]
    ) -> list[tuple[bytes, bytes | None]]:
        """Each signal's spectrogram and each voice's variances, on one colour scale."""
        drawn = [Spectrogram(self._seconds, self._rate).drawn(signal()) for signal in signals]
        brightest = max(float(np.quantile(each.means.max(axis=1), 0.99)) for each in drawn)
        jpeg = partial(pictures.jpeg, brightest=brightest or float(drawn[0].means.max()))
        variances = [
            jpeg(self._variances[voice.source].scaled_like(each, self._starts))
            for voice, each in zip(voices, drawn[1:], strict=True)
        ]
        return list(zip([jpeg(each.means) for each in drawn], [None, *variances], strict=True))

    def _shareable(self, remark: object) -> str:
        """The page gets passed around, so it leaves out where the recording is kept."""
        text = str(remark)
        for folder in (self._mix, self._mix.parent):
            if folder.name:
                text = text.replace(f"{folder}{os.sep}", "")
        return ssdb.printable(text)

    def _mixture(self, channel: int) -> Iterator[np.ndarray]:
        channels = self._recording.channels
        mic = channels.used.index(channel)
        return (block[mic] * channels.levels[mic] for block in self._recording.normalised())

    def _output(self, path: Path, channel: int) -> Iterator[np.ndarray]:
        """A file of images has a column for each channel in use."""
        images, used = self._separator.settings.images, sorted(self._recording.channels.used)
        return (block[:, used.index(channel) if images else 0] for block in ssdb.audio.blocks(path))


def clock(seconds: float) -> str:
    """Such as 32 ms, 2.5 s, 4:05 or 1:02:03."""
    if 0 < seconds < 0.1:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def _scaled(signal: Signal, gain: float) -> Iterator[np.ndarray]:
    return ((block * gain).astype(np.float32) for block in signal())


def _base64(content: bytes | Path) -> Iterator[str]:
    """In parts, so that no audio file is ever in memory whole."""
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        while part := file.read(3 << 16):
            yield base64.b64encode(part).decode()


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"base64": _base64, "clock": clock}
    return environment.get_template("page.html")
