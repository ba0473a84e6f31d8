"""The errors of ssbss, which are those of ssdb and one more."""

from ssdb.errors import Error as Error
from ssdb.errors import InputError as InputError


class TargetAbsentError(Error):
    """The voice that was asked for is not in the recording."""
