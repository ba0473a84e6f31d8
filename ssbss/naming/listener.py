"""Giving each output of one recording a name of its own."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, count

import numpy as np

from ssdb import safe_filename

from ..errors import TargetAbsentError
from .sample import Sample
from .voices import Named, Voices

NUMBERED = re.compile(r"source\d+").fullmatch


class Listener:
    """Hears the outputs of one recording, in bounded memory, and then names them."""

    def __init__(self, voices: Voices | None, sources: int, rate: int, target: str | None) -> None:
        self._voices, self._sources, self._target = voices, sources, target
        self._labels = voices.labels if voices else ()
        self._sample = Sample(sources, rate) if self._labels else None
        self._taken = [label for label in self._labels if NUMBERED(label.casefold())]
        if voices and self._labels:
            voices.load()

    def hear(self, outputs: np.ndarray) -> None:
        """Take in the next (sources, samples)."""
        if self._sample:
            self._sample.add(outputs)

    def names(self, order: Sequence[int] | None = None, given: Sequence[str] = ()) -> list[Named]:
        """One for each output in `order`, or with a target only for the output that holds it.

        `given` has a label for each output, if the user said who they are.
        """
        if self._target is not None and self._target in given:
            return [Named(given.index(self._target), self._target, None)]
        recognised = []
        if self._voices and self._sample:
            recognised = self._voices.recognised(self._sample.voices(), self._target)
        if self._target is not None:
            if wanted := [each for each in recognised if each.name == self._target]:
                return wanted
            heard = ", ".join(f"'{each.name}'" for each in recognised) or "nobody"
            raise TargetAbsentError(
                f"the voice '{self._target}' is not there (recognised: {heard}): "
                "enrol more of that voice, or separate without a target"
            )
        order = range(self._sources) if order is None else order
        # A label that is only a number says less than the voice does.
        chosen = [Named(n, label, None) for n, label in enumerate(given) if not NUMBERED(label)]
        chosen += [each for each in recognised if each.source in order]
        chosen += [Named(source, label, None) for source, label in enumerate(given)]
        named: dict[int, Named] = {}
        for each in chosen:
            if each.source not in named:
                choices = chain([each.name], (f"{each.name}-{number}" for number in count(2)))
                name = _first_free(choices, [other.name for other in named.values()])
                named[each.source] = Named(each.source, name, each.confidence)
        for place, source in enumerate(order):
            if source not in named:
                numbers = chain([place + 1], count(len(order) + 1))
                taken = [*self._taken, *(other.name for other in named.values())]
                name = _first_free((f"source{number}" for number in numbers), taken)
                named[source] = Named(source, name, None)
        return [named[source] for source in order]


def _first_free(choices: Iterable[str], taken: Iterable[str]) -> str:
    """The first name that even a file system blind to case and accents' coding finds new."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFD", safe_filename(name)).casefold()

    used = set(map(folded, taken))
    return next(name for name in choices if folded(name) not in used)
