"""From scores to the probability that a voice is the one speaking.

The constants are a maximum-likelihood fit to separated speech, half of it by strangers, against
databases of 1 to 14 labels.
"""

import numpy as np

SHARPNESS = 82.0
"""Log odds per unit of score."""
EVEN = 0.104
"""The score at which a lone enrolled voice and a stranger are equally likely."""
LENGTH = 0.009
"""How that grows with the log of the number of frames: more of them leave less to bad luck."""

_TYPICAL_FRAMES = 128


def log_odds(
    scores: dict[str, float], frames: int, labels: int, expected: str | None
) -> dict[str, float]:
    """For each label, the log odds that it speaks, against the others and a stranger together.

    The labels share one prior, except that the `expected` one has all of it, as if it were alone.
    """
    even = EVEN + LENGTH * np.log(frames / _TYPICAL_FRAMES)
    logits = SHARPNESS * (np.array(list(scores.values())) - even)
    logits -= np.log(labels) * np.array([label != expected for label in scores])
    return {
        label: float(logits[index] - np.logaddexp.reduce(np.delete(logits, index), initial=0))
        for index, label in enumerate(scores)
    }
