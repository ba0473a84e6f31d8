"""Every error raised on purpose. A message is one line: the cause and what to do."""


class Error(Exception):
    """Root of the errors of ssdb and ssbss."""


class InputError(Error, ValueError):
    """Audio, spectra or an option that cannot be used."""


class DatabaseError(Error):
    """A database that is missing, damaged, too new or not writable."""


class UnavailableError(Error):
    """A device, extra or service that this machine lacks."""
