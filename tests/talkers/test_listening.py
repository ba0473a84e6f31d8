"""The parts of listening, each against a truth that is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import uniform_filter1d
from scipy.signal import istft, lfilter, stft

import ssbss
from acoustics import RATE, demo, scene
from conversations import JOHN, LJ, assert_turns, babble, beats, conversation, echoing, placed, tune
from ssbss.spatial import angular
from ssbss.talkers import activity
from ssbss.talkers.audition import musicality
from ssbss.talkers.cells import Chunker, Votes, cells_of, framing_at, narrowed
from ssbss.talkers.grouping import Grouping
from ssbss.talkers.linking import Judge, Piece, Talker
from ssbss.talkers.listening import listen
from ssbss.talkers.places import find_places
from ssbss.talkers.room import Room
from ssbss.talkers.roster import Roster, holds_surplus, joining
from ssbss.talkers.voice import Voice, features

FRAMING = framing_at(RATE)
BINS = 96


def complex_normal(random, *shape):
    return random.normal(size=(*shape, 2)).view(complex)[..., 0]


def drawn_shapes(random, classes, mics):
    """(classes, bins, mics, mics): a path with a delay to each microphone, and some scatter."""
    delays = random.uniform(-10, 10, (classes, 1, mics))
    paths = np.exp(2j * np.pi * delays * np.arange(BINS)[:, None] / BINS)
    return paths[..., None] * paths[..., None, :].conj() + 0.15 * np.eye(mics)


def sampled(random, shapes, shares):
    """Directions from the mixture, (mics, frames, bins)."""
    owners = (random.random((len(shares), BINS, 1)) > shares.cumsum(axis=1)[:, None]).sum(axis=2)
    roots = np.linalg.cholesky(shapes)[owners.clip(max=len(shapes) - 1), np.arange(BINS)]
    cells = (roots @ complex_normal(random, *roots.shape[:-1], 1))[..., 0].transpose(2, 0, 1)
    return (cells / np.linalg.norm(cells, axis=0)).astype(np.complex64, order="C")


@pytest.mark.parametrize(("classes", "mics"), [(1, 2), (3, 2), (5, 2), (2, 4), (6, 7)])
def test_the_mixture_is_recovered_from_its_own_samples(classes, mics):
    random = np.random.default_rng([classes, mics])
    shapes, active = drawn_shapes(random, classes, mics), np.zeros((200 * classes, classes))
    for turn in range(2 * classes):  # Each overlaps the next by a quarter.
        active[100 * turn : 100 * turn + 125, turn % classes] = 1
    shares = active / active.sum(axis=1, keepdims=True)
    votes = np.full((len(shares) + 100, BINS), 0.5, np.float32)
    votes[-100:] = 0  # A pause, whose sound is from everywhere.
    pause = sampled(random, np.tile(np.eye(mics), (1, BINS, 1, 1)), np.ones((100, 1)))
    found = find_places(np.concatenate([sampled(random, shapes, shares), pause], axis=1), votes)

    assert len(found.shapes) == classes
    order = (shares.T @ found.shares[:-100]).argmax(axis=1)
    assert abs(found.shares[:-100, order] - shares).mean() < 0.05
    estimates = angular.unpack(found.shapes[order]).transpose(0, 3, 1, 2)
    errors = np.linalg.norm(estimates - shapes / (1.15 * mics), axis=(2, 3))
    assert errors.mean() < 0.2


def test_sound_from_everywhere_has_no_class():
    random = np.random.default_rng(0)
    directions = sampled(random, np.tile(np.eye(3), (1, BINS, 1, 1)), np.ones((600, 1)))
    assert not find_places(directions, random.random((600, BINS), np.float32)).shapes.size


def test_packing_keeps_matrices_and_their_inner_products():
    roots = complex_normal(np.random.default_rng(0), 2, 3, 3, 5)
    matrices = np.einsum("nikf,njkf->nijf", roots, roots.conj())
    first, second = packed = angular.pack(matrices)
    assert_allclose(angular.unpack(packed), matrices, atol=1e-5)
    wanted = np.einsum("ijf,jif->f", *matrices).real
    assert_allclose((first * second).sum(axis=0), wanted, rtol=1e-5)


@pytest.mark.parametrize("mics", [2, 8])
def test_a_shape_is_a_covariance_however_few_its_votes(mics):
    random = np.random.default_rng(0)
    directions = sampled(random, drawn_shapes(random, 1, mics), np.ones((3, 1)))
    votes = (random.random((3, BINS)) < 0.3).astype(np.float32)
    shapes = angular.shapes_of(angular.scatter(directions, votes, np.zeros(3, int), 1))
    assert np.linalg.eigvalsh(angular.unpack(shapes).transpose(0, 3, 1, 2)).min() > 0


def test_cells_do_not_depend_on_the_blocks():
    signal, chunker = demo()[0].T, Chunker(FRAMING, 40)
    blocks = np.split(signal, [1, 700, 701, 30_000], axis=1)
    parts = [*(cells for block in blocks for cells in chunker.add(block)), *chunker.rest()]
    assert {len(each.power) for each in parts[:-1]} == {40}
    joined = np.concatenate([each.spectra for each in parts], axis=1)
    assert_array_equal(joined, cells_of(signal, FRAMING).spectra)


def test_many_microphones_are_mixed_down_with_none_lost():
    mixes = narrowed(np.eye(20, dtype=np.float32))
    cosines = abs(np.corrcoef(mixes.T)) - np.eye(20)
    assert len(mixes) == 8 and cosines.max() < 0.95 and abs(mixes).max(axis=0).min() > 0.1


def places_of(*signals):
    """The room, and the number of the one place in each signal."""
    room, numbers = Room(), []
    for signal in signals:
        cells = cells_of(signal.T / signal.std(), FRAMING)
        votes = Votes.of(cells.power, FRAMING)
        directions, owners = room.directions(cells, votes), np.zeros(len(cells.power), int)
        numbers += room.remember(
            angular.shapes_of(angular.scatter(directions, votes.direct, owners, 1))
        )
    return room, numbers


def test_a_place_survives_other_words_and_a_drifting_gain():
    here, again, there = (
        scene(mics=3, seconds=8, angles=[angle], start=start)[0]
        for angle, start in ((40, 0), (40, 8), (120, 0))
    )
    again[:, 1] *= np.geomspace(0.6, 1.6, len(again))
    room, (first, second, third) = places_of(here, again, there)
    assert room.likeness(first, second) > 0.75 > 0.45 > room.likeness(first, third)


def test_places_are_remembered_in_bounded_memory():
    room, _ = places_of(scene(angles=[40])[0])
    random = np.random.default_rng(0)
    shapes = angular.pack(np.tile(drawn_shapes(random, 30, 2), (1, 2, 1, 1)).transpose(0, 2, 3, 1))
    first, *_, last = (room.remember(shapes) for _ in range(5))
    assert len(room._places) == 64
    assert min(map(room.likeness, first, last)) > 0.99


def test_spans_need_a_clear_syllable_and_bridge_short_pauses():
    present = np.zeros(200)
    present[10:30], present[40:50], present[100:120], present[150:170] = 0.9, 0.5, 0.1, 0.1
    present[160] = 0.3
    assert activity.spans_of(present).tolist() == [[10, 50], [150, 170]]


def grouped(script):
    """Pieces of 2 s, each (voice, place), in turn; different places are far apart."""
    heard = [
        features(cells_of(scene(seconds=16)[1][:, n].T, FRAMING).power, FRAMING) for n in range(2)
    ]
    parts = [
        Talker(Voice.of(heard[who][at % 8 * 62 :][:62], np.ones(62)), [Piece(at, place, 1)], ())
        for at, (who, place) in enumerate(script)
    ]
    judge, clashes = Judge(lambda a, b: float(a == b)), np.zeros((len(parts),) * 2)
    found = Grouping.of(parts, clashes).merged(Judge(judge._likeness, seated=True), 0, 1, 16)
    return sorted(map(sorted, found.reseated(judge, 1, 16).reconsidered(judge).groups))


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ([(0, 0), (0, 1)] * 4, [[0, 2, 4, 6], [1, 3, 5, 7]]),
        ([(0, 0)] * 4 + [(0, 1)] * 4, [[*range(8)]]),
        ([(0, 0)] * 8 + [(1, 0)] * 8, [[*range(8)], [*range(8, 16)]]),
        ([(0, 0), (1, 1)] * 2 + [(0, 2), (1, 0)] * 2, [[0, 2, 4, 6], [1, 3, 5, 7]]),
    ],
    ids=["twins take turns", "one moves", "a seat changes hands", "both move"],
)
def test_people_are_known_by_voice_place_and_timing(script, wanted):
    assert grouped(script) == wanted


def test_a_voice_divided_by_frequency_is_joined_and_two_voices_are_not():
    whole, truth = scene(seconds=4, angles=[40])[0][:, 0], demo()[1].T
    spectrum = np.fft.rfft(whole)
    part = np.fft.irfft(spectrum * np.where(np.arange(len(spectrum)) // 1000 % 2, 0.9, 0.1))
    outputs = np.stack([part, whole - part]) / whole.std()
    assert holds_surplus(outputs, RATE)
    assert sorted(joining(outputs, RATE).tolist()) == [[0, 0], [1, 1]]
    assert joining(truth / truth.std(), RATE) is None
    assert not holds_surplus(truth / truth.std(), RATE)


def test_talkers_who_exchange_places_keep_their_tracks():
    roster, orders = Roster(RATE, 2), []
    for angles, start, order in (([60, 100], 0, [0, 1]), ([100, 60], 8, [1, 0])):
        mixture, images = scene(seconds=8, angles=angles, start=start)
        orders.append(roster.follow(mixture.T * 20, images[:, order, 0].T * 20).argmax(axis=1))
    assert np.array(orders).tolist() == [[0, 1], [1, 0]]


def test_speech_from_no_known_place_is_not_lost(monkeypatch):
    monkeypatch.setattr("ssbss.talkers.sorting.STANDS_OUT", 9)
    signal = scene(seconds=12, angles=[40])[0].T * 20
    signal[:, 5 * RATE : 8 * RATE] = np.random.default_rng(0).normal(0, 2e-3, (2, 3 * RATE))
    meeting = listen([signal], 12 * RATE, RATE)
    assert len(meeting.names) == 1
    assert 7 < sum(turn.end - turn.start for turn in meeting.turns) < 10


def test_two_who_never_pause_are_two():
    signal = scene(seconds=20)[0].T * 20
    assert len(listen([signal], 20 * RATE, RATE).names) == 2


@pytest.mark.parametrize("change", ["room tone", "hum", "drop"])
def test_trifles_leave_the_turns_as_they_are(change):
    mixture, images = scene(seconds=16)
    images[7 * RATE :, 0] = images[: 8 * RATE, 1] = 0
    random, time = np.random.default_rng(0), np.arange(16 * RATE)[:, None] / RATE
    hiss = lfilter(random.normal(size=800), 1, random.normal(0, 2e-5, (76 * RATE, 2)), axis=0)
    audio, lead = images.sum(axis=1) + hiss[: 16 * RATE], 60 * (change == "room tone")
    audio += (change == "hum") * 10 * mixture.std() * np.sin(2 * np.pi * 50 * time)
    audio *= np.where((change == "drop") & (time > 7.5), 1e-3, 1)
    audio = np.vstack([hiss[16 * RATE :][: lead * RATE], audio])
    turns = listen([audio.T / audio.std()], len(audio), RATE).turns
    spans = [[(t.start - lead, t.end - lead) for t in turns if t.source == n] for n in range(2)]
    assert_allclose([(own[0][0], own[-1][1]) for own in spans], [(0, 7), (8, 16)], atol=0.5)


def test_a_track_is_music_only_if_long_and_notes_or_beats_throughout():
    notes, speech = tune(6), scene(seconds=6)[1][:, 0, 0]
    assert musicality([notes, beats(3)], RATE, beats=True) > 0
    for excerpts in [notes[: 2 * RATE]], [notes, speech], [notes, np.zeros(10)]:
        assert musicality(excerpts, RATE, beats=True) < 0


@pytest.mark.parametrize("mics", [3, 4])
def test_babble_is_nobody_and_hides_nobody(mics):
    script = (JOHN, 30, 1, 7), (LJ, 140, 8, 14), (JOHN, 30, 15, 20), (LJ, 140, 21, 27)
    mixture = conversation(script, mics, place=echoing)[0]
    crowd = 0.4 * babble(len(mixture) / RATE, mics)
    assert ssbss.listen(crowd, RATE).turns == ()
    assert_turns(ssbss.listen(mixture + crowd, RATE).turns, script, within=0.6)


def test_a_whisper_is_not_music():
    def whispered(dry, angle, mics):
        breath = stft(np.random.default_rng(0).normal(size=len(dry)))[2]
        sound = istft(uniform_filter1d(abs(stft(dry)[2]), 7, axis=0) * breath)[1][: len(dry)]
        return placed(dry if angle < 90 else sound / sound.std(), angle, mics)

    script = (JOHN, 30, 1, 6), (LJ, 140, 7, 15)
    assert_turns(ssbss.separate(conversation(script, place=whispered)[0], RATE).turns, script)
