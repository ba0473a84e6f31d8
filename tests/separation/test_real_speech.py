"""Two human voices, from Debian's pocketsphinx-testdata: a LibriVox reader, and a man who names
playing cards. Where SSBSS_REAL_SPEECH gives that package's folder, as in CI, nothing is skipped.
"""

import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

import ssbss
import ssdb
from acoustics import RATE, gain
from conversations import echoing, placed, snrs

GIVEN = os.environ.get("SSBSS_REAL_SPEECH")
FOLDER = Path(GIVEN or "/usr/share/pocketsphinx/test/data")
TALKERS = {"librivox": 30, "cards": 130}
"""And the angles at which they sit."""

pytestmark = pytest.mark.skipif(
    not GIVEN and not FOLDER.exists(), reason="needs Debian's pocketsphinx-testdata"
)


def files(talker):
    return sorted((FOLDER / talker).glob("*.wav"))


def room(dry, place):
    """The mixture of each talker's dry track, and what the first microphone hears of each."""
    wet = [place(x / x[x != 0].std(), at) for x, at in zip(dry, TALKERS.values(), strict=True)]
    mixture = sum(wet) + np.random.default_rng(0).normal(0, 1e-4, wet[0].shape)
    return mixture, np.stack(wet, axis=1)[..., 0]


@pytest.fixture(scope="module")
def clip():
    return room([soundfile.read(files(each)[-1], 3 * RATE)[0] for each in TALKERS], echoing)


def test_a_clip_is_counted_and_separated_better_than_by_ilrma(clip):
    mixture, truth = clip
    ours, ilrma = (
        gain(truth, ssbss.separate(mixture, RATE, method=method).sources, mixture)
        for method in ("search", "ilrma")
    )
    assert ours > max(8, ilrma + 3)


def test_voices_are_named_from_other_sentences(clip, tmp_path):
    mixture, truth = clip
    database = ssdb.build(tmp_path / "db", files("librivox")[:-1], label="librivox")
    database = ssdb.add(tmp_path / "db", files("cards")[:-1], label="cards")
    result = ssbss.separate(mixture, RATE, database=database)
    order = ssbss.evaluate(truth, result.sources).order
    assert [result.names[n] for n in order] == list(TALKERS)


def test_a_conversation_is_counted_timed_and_separated():
    reader, caller = (np.concatenate([soundfile.read(f)[0] for f in files(t)]) for t in TALKERS)
    script = [(0, 0, 6), (1, 5, 10), (0, 9, 15), (1, 14, 18)]
    dry, spoken = np.zeros((2, 19 * RATE)), [reader, caller]
    for talker, start, end in script:
        said, spoken[talker] = np.split(spoken[talker], [(end - start) * RATE])
        dry[talker, start * RATE : end * RATE] = said
    mixture, truth = room(dry, placed)
    result = ssbss.separate(mixture, RATE)
    found = [(turn.source, turn.start, turn.end) for turn in result.turns]
    np.testing.assert_allclose(found, script, atol=0.5)
    assert snrs(truth, result.sources).min() > 15
