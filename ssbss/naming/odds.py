"""From scores to the probability that a voice is the one speaking.

The constants are a maximum-likelihood fit to separated speech, half of it by strangers, against
databases of 1 to 15 labels.
"""

import numpy as np

from .sample import Speech
from .timbre import BANDS

SHARPNESS = 39.0
"""Log odds per unit of score, with all bands."""
EVEN = -0.115
"""The score at which a lone enrolled voice and a stranger are equally likely."""
RIVALS = 3
RIVALRY = 0.54
"""How much a good fit of the runners-up raises the bar: then anyone would fit well."""
DISTANT = -0.19
"""A rival below this score, like one that does not exist, says nothing."""
CROWDING = 0.58
"""The odds of each voice fall with this power of the number of labels."""


def log_odds(
    scores: dict[str, float], speech: Speech, labels: int, expected: str | None
) -> dict[str, float]:
    """For each label, the log odds that it speaks, against the others and a stranger together.

    The `expected` label starts out as likely as if nobody else were enrolled.
    """
    values = np.array(list(scores.values()))
    rivals = np.maximum(np.sort(values)[::-1][1 : 1 + RIVALS] - DISTANT, 0).sum() / RIVALS
    logits = SHARPNESS * np.sqrt(speech.bands.shape[1] / BANDS) * (values - EVEN - RIVALRY * rivals)
    logits -= CROWDING * np.log(labels) * np.array([label != expected for label in scores])
    return {
        label: float(logits[index] - np.logaddexp.reduce(np.delete(logits, index), initial=0))
        for index, label in enumerate(scores)
    }
