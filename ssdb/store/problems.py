"""Errors with several causes, raised once all the work that could be done is done."""

from collections.abc import Sequence

from ..errors import DatabaseError, Error, InputError


class BatchError(Error):
    """`problems` has one line for each thing that went wrong."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__(problems)
        self.problems = tuple(problems)

    def __str__(self) -> str:
        others = len(self.problems) - 1
        return self.problems[0] + (f" (and {others} more)" if others else "")


class RefusedError(BatchError, InputError):
    """Some audio files could not be used. The others were."""


class DamageError(BatchError, DatabaseError):
    """Files of a database are missing or corrupt."""
