"""Keeping labels and file names as plain text, wherever they are shown or used."""

import os
import re
import zlib

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_UNSAFE = re.compile(r'[<>:"/\\|?*%]|^[-. ]|[. ]$')
_LONGEST = 200


def printable(text: object) -> str:
    """One line in which control characters are spelled out, so a terminal obeys none."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def safe_filename(text: str) -> str:
    """One visible path component for any text. Unsafe characters become %XX, as in a URL."""
    name = _UNSAFE.sub(lambda match: _escaped(match[0]), text)
    name = "".join(c if c.isprintable() else _escaped(c) for c in name) or "%"
    if _RESERVED.match(name):
        name = _escaped(name[0]) + name[1:]
    if len(encoded := name.encode()) > _LONGEST:
        name = f"{encoded[: _LONGEST - 9].decode(errors='ignore')}-{zlib.crc32(encoded):08x}"
    return name


def storable(name: str) -> str:
    """A name from the file system as valid Unicode, whatever bytes it holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _escaped(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))
