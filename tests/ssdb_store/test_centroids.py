import numpy as np
import pytest

import ssdb
from ssdb.centroids import MEMBERS, kmeans
from ssdb_store.sounds import RATE, save, voice


def divergences(frames, centroids):
    """Eq. 20 at the gain of eq. 22, (frames, centroids)."""
    ratios = frames[:, None].astype(float) / centroids
    return frames.shape[1] * np.log(ratios.mean(-1)) - np.log(ratios).sum(-1)


def test_kmeans_finds_shapes_whatever_each_frames_gain():
    rng = np.random.default_rng(0)
    shapes = np.exp(rng.normal(0, 0.5, (4, 64)).cumsum(1))
    frames = shapes.repeat(300, 0) * rng.exponential(size=(1200, 64))
    frames *= 10 ** rng.uniform(-15, 10, (1200, 1))
    centroids, counts = kmeans(frames, 4)
    assert centroids.dtype == np.float32
    assert counts.sum() == 1200
    assert divergences(shapes, centroids).min(1).max() < 0.5
    assert np.array_equal(kmeans(frames, 4)[0], centroids)


def test_more_passes_fit_better():
    frames = np.random.default_rng(0).exponential(size=(400, 16))
    fits = [divergences(frames, kmeans(frames, 8, passes=n)[0]).min(1).mean() for n in (1, 3, 20)]
    assert fits[0] > fits[1] > fits[2]


@pytest.mark.parametrize("rows", [1, 7, 40])
def test_few_frames_get_few_centroids(rows):
    centroids, counts = kmeans(np.random.default_rng(0).exponential(size=(rows, 32)), 128)
    assert 1 <= len(centroids) == len(counts) <= max(1, rows // MEMBERS)


def test_identical_and_zero_frames_give_positive_centroids():
    frames = np.repeat([[1.0, 0, 2], [0, 0, 0]], 50, axis=0)
    centroids, counts = kmeans(frames, 10)
    assert counts.tolist() == [50, 50]
    assert (np.isfinite(centroids) & (centroids > 0)).all()


@pytest.mark.parametrize(
    ("frames", "count"), [(np.ones((0, 4)), 1), (np.ones((9, 4)), 0), ([[-1]], 1)]
)
def test_kmeans_refuses_nonsense(frames, count):
    with pytest.raises(ssdb.InputError):
        kmeans(frames, count)


def test_centroids_recognise_their_label_at_every_length(built):
    db = ssdb.open(built)
    assert db.centroid_lengths == tuple(sorted(ssdb.centroids.LENGTHS))
    for length in db.centroid_lengths:
        centroids = db.centroids(length)
        assert centroids.framing == ssdb.Framing.lasting(length, 16_000)
        assert len(centroids.spectra) == len(centroids.labels) == len(centroids.counts)
        frames = abs(centroids.framing.analyse(voice(120, seed=9)))[4:-4] ** 2
        nearest = divergences(frames, centroids.spectra).argmin(1)
        assert {centroids.labels[row] for row in nearest} == {"ben"}
        assert set(db.select("ana").centroids(length).labels) == {"ana"}
    with pytest.raises(ssdb.InputError, match="no centroids of 5 ms"):
        db.centroids(5)


def test_a_long_label_is_sampled_from_all_its_sound(tmp_path):
    sound = np.concatenate([voice(220, 2), np.zeros(600_000, np.float32), voice(120, 2)])
    db = ssdb.build(tmp_path / "db", save(tmp_path / "a.wav", sound), centroids=4)
    centroids = db.centroids(db.centroid_lengths[-1])
    low = centroids.spectra[:, : 300 * centroids.framing.frame // 16_000].argmax(1)
    assert set(np.round(low * 16_000 / centroids.framing.frame, -2)) == {100, 200}


def test_centroids_that_start_alike_are_not_wasted():
    frames = np.random.default_rng(0).exponential(size=(800, 16))
    frames[ssdb.centroids.evenly(800, 8)] = 1
    assert len(kmeans(frames, 8, passes=10)[0]) == 8


def test_what_leaks_into_a_track_is_not_enrolled(tmp_path):
    """The other talker is heard for ten times as long, and a door bangs."""
    own, leakage = voice(220, 1), 0.02 * voice(120, 10)
    own[8000:8100] *= 30
    db = ssdb.build(tmp_path / "db", save(tmp_path / "a.wav", np.r_[leakage, own]))
    centroids = db.centroids(128)
    hertz = centroids.spectra[:, :40].argmax(1) * RATE / centroids.framing.frame
    assert not (abs(hertz - 120) < 20).any()
    assert centroids.counts[abs(hertz - 220) < 20].sum() > 25
