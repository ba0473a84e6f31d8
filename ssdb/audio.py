"""Finding and reading audio files. Audio is always float32 (samples, channels).

libsndfile reads many damaged files short without complaint. Here a file is either read
whole or refused by name.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import soundfile

from . import ogg
from .errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

READABLE = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".mp3"}
    | {".aif", ".aiff", ".aifc", ".au", ".caf", ".sph", ".nist"}
)
CONVERTIBLE = frozenset(
    {".m4a", ".m4b", ".aac", ".wma", ".amr", ".ac3", ".ape", ".wv", ".mka", ".3gp"}
    | {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".mpg", ".mpeg", ".mts", ".flv"}
)
"""Recordings that libsndfile cannot decode. They are refused, never passed over."""

_UNKNOWN_LENGTH = 2**63 - 1
_PIPED_SIZES = range(0x7FFF0000, 0x80000001), range(0xFFFFFFFE, 0x100000000)
"""What sox, arecord and ffmpeg put in a header when they cannot go back to finish it."""
_SIZE_MISMATCH = re.compile(
    r"^ *(data|SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_RF64_MISMATCH = "does not match value from 'ds64'"
_GAP = re.compile(r"reports a hole|Skipped \d+ bytes|Corrupted bitstream")


@dataclass(frozen=True)
class Info:
    """What a file's header promises."""

    rate: int
    channels: int
    samples: int


class _Stream(soundfile.SoundFile):
    """soundfile seeks after every read of a seekable file, which garbles an MP3's next frame."""

    def seekable(self) -> bool:
        return False


def listed(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def find(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The named files, and the recordings at any depth in the named folders, each once.

    Folders are listed in sorted order without their hidden entries. A named file is
    kept whatever it is, so that reading it says what is wrong.
    """
    names = listed(paths)
    if "" in names:  # Path would take it for the current folder.
        raise InputError("an audio file's name is empty: give a file or a folder")
    found: list[Path] = []
    for path in map(Path, names):
        inside = sorted(_walk(path, set())) if path.is_dir() else [path]
        if not inside:
            raise InputError(f"{path}: no audio in this folder: give WAV, FLAC, Ogg or MP3 files")
        found += inside
    return list(dict.fromkeys(found))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            if path.resolve() not in visited:
                yield from _walk(path, visited)
        elif path.suffix.lower() in READABLE or path.suffix.lower() in CONVERTIBLE:
            yield path


def info(path: PathLike) -> Info:
    """A file's rate and size, without decoding it."""
    with _opened(Path(path)) as file:
        return Info(file.samplerate, file.channels, file.frames)


def blocks(path: PathLike, samples: int = 1 << 18) -> Iterator[np.ndarray]:
    """A file's audio, that many samples at a time. Damage raises when it is reached."""
    path = Path(path)
    with _opened(path) as file:
        position = 0
        while len(block := _decode(path, file, samples, position)):
            if not np.isfinite(block).all():
                sample, channel = np.argwhere(~np.isfinite(block))[0]
                raise InputError(
                    f"{path}: sample {position + sample} "
                    f"({(position + sample) / file.samplerate:.3f} s) of channel {channel + 1} "
                    f"is {block[sample, channel]}: repair or cut out that part"
                )
            position += len(block)
            yield block
        if _GAP.search(file.extra_info):
            raise _damaged(path, "it has a gap where its data is corrupt")
        if position < file.frames and (file.format != "MP3" or _states_its_length(path)):
            raise _damaged(
                path,
                f"only {position / file.samplerate:.2f} s "
                f"of its {file.frames / file.samplerate:.2f} s can be read",
            )


def read(path: PathLike) -> tuple[np.ndarray, int]:
    """A whole file and its rate."""
    header = info(path)
    return np.concatenate([np.empty((0, header.channels), np.float32), *blocks(path)]), header.rate


def _decode(path: Path, file: soundfile.SoundFile, samples: int, position: int) -> np.ndarray:
    try:
        return file.read(samples, "float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        start, stop = np.minimum([position, position + samples], file.frames) / file.samplerate
        cause = f"decoding fails between {start:.2f} s and {stop:.2f} s"
        raise _damaged(path, cause) from error


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    if not path.is_file():
        cause = "not a regular file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}: check the name")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: permission denied: make the file readable")
    try:
        file = _Stream(path if os.name == "nt" else os.fsencode(path))
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: a headerless .raw
        if path.suffix.lower() in CONVERTIBLE:
            raise InputError(f"{path}: cannot read this format: run {_ffmpeg(path)}") from error
        raise InputError(
            f"{path}: not audio, or damaged, or in a format that needs converting: {_ffmpeg(path)}"
        ) from error
    with file:
        _check_header(path, file)
        yield file


def _check_header(path: Path, file: soundfile.SoundFile) -> None:
    """Refuse a file whose header disagrees with its size, which libsndfile only logs."""
    log = file.extra_info
    short = any(
        int(promised) > int(present) + 1 and not any(int(promised) in s for s in _PIPED_SIZES)
        for _, promised, present in _SIZE_MISMATCH.findall(log)
    )
    if file.format == "NIST":
        promise = re.search(rb"sample_count -i (\d+)", _peek(path, 0))
        short = bool(promise and int(promise[1]) > file.frames)
    if file.format == "OGG":
        if (flaw := ogg.flaw(path)) == "chained":
            raise InputError(
                f"{path}: it holds several Ogg streams, one after another: "
                f"join them with {_ffmpeg(path)}"
            )
        short = flaw == "cut"
    if short or _RF64_MISMATCH in log:
        raise _damaged(path, f"it is cut short at {file.frames / file.samplerate:.2f} s")
    if file.frames == _UNKNOWN_LENGTH:
        raise _damaged(path, "its end is missing or was never recorded")
    if not file.frames and file.format in ("WAV", "WAVEX") and path.stat().st_size > 4096:
        raise _damaged(path, "its header was never finished and counts no samples")


def _states_its_length(mp3: Path) -> bool:
    """Without a Xing or Info frame, an MP3's length is only the decoder's estimate."""
    start = _peek(mp3, 0)
    if start.startswith(b"ID3"):
        start = _peek(mp3, 10 + sum(byte << 7 * i for i, byte in enumerate(start[9:5:-1])))
    return b"Xing" in start[:64] or b"Info" in start[:64]


def _peek(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(1024)


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path}: damaged, {cause}: copy it again, or keep what is left with {_ffmpeg(path)}"
    )


def _ffmpeg(path: Path) -> str:
    source = path.absolute() if str(path).startswith("-") or ":" in str(path) else path
    target = source.with_name(f"{path.stem}.converted.wav")
    return shlex.join(["ffmpeg", "-i", str(source), "-vn", "-c:a", "pcm_f32le", str(target)])
