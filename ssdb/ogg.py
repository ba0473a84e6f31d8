"""Whether an Ogg file is one whole stream. libsndfile logs the same of a tag as of a cut."""

import mmap
from pathlib import Path
from typing import Literal

_PAGE = b"OggS"
_HEADER = 27
_FIRST, _LAST = 2, 4


def flaw(path: Path) -> Literal["cut", "chained"] | None:
    """Many encoders never mark their last page, so a file may end with any page that is whole."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at, flags = 0, _FIRST
        while at + _HEADER <= len(data) and data[at : at + 4] == _PAGE:
            before, flags, body = flags, data[at + 5], at + _HEADER + data[at + _HEADER - 1]
            if flags & _FIRST and not before & _FIRST:
                return "chained"
            at = body + sum(data[at + _HEADER : body])
        if at > len(data) or (at < len(data) and not flags & _LAST):
            return "cut"
        return "chained" if data.find(_PAGE, at) >= 0 else None
