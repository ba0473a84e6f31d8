"""The mathematics of the loop, and what each method achieves."""

import numpy as np
import pytest
import soundfile
import soxr
from numpy.testing import assert_allclose, assert_array_equal

import ssbss
import ssdb
from acoustics import DEMO, RATE, demo, gain, scene, snr
from ssbss.loop import Fit, Update, iterate
from ssbss.mixture import Mixture
from ssbss.models import Flat, Nearest
from ssbss.search.bands import make_bands
from ssbss.search.directions import with_rumble_placed
from ssbss.spatial.permutation import best_order, by_activity, reordered
from ssdb.framing import power


class Plain:
    """Eq. 20 and 22 in float64, as a user might write a strategy."""

    def __init__(self, entries):
        self.entries, self.bins, self.calls = entries.astype(float), entries.shape[1], 0

    def search(self, power, k=1):
        self.calls += 1
        gains = power.astype(float) @ (1 / self.entries).T / self.bins
        logs = np.log(self.entries).sum(axis=1) - np.log(power.astype(float)).sum(axis=1)[:, None]
        divergences = self.bins * np.log(gains) + logs
        ids = np.argsort(divergences, axis=1)[:, :k]
        return ssdb.Hits(ids, *(np.take_along_axis(a, ids, 1) for a in (divergences, gains)))

    def spectra(self, ids):
        return self.entries[ids]


def frames_of(sources):
    frames = power(ssdb.Framing().analyse(sources.T)).reshape(-1, 1025)
    return frames[frames.min(axis=1) > 1e-11 * frames.max(axis=1)]


@pytest.fixture(scope="module")
def entries():
    return frames_of(demo()[1])


@pytest.mark.parametrize("update", ["ip", "ip2"])
@pytest.mark.parametrize(("talkers", "mics"), [(2, 2), (3, 3), (2, 3)])
@pytest.mark.parametrize("name", ["iva", "ica", "ilrma", "paper"])
def test_the_objective_falls(separators, name, talkers, mics, update):
    """At every step, but for what `paper` changes by rescaling its outputs."""
    separator = separators(name, sources=talkers, update=update, iterations=15)
    objective = separator.separate(scene(talkers, mics)[0], RATE).objective
    fall = objective[0] - objective[-1]
    assert len(objective) == 15 and fall > 0
    assert np.diff(objective).max() < (1e-2 if name == "paper" else 1e-5) * fall


def test_the_objective_is_eq_3(entries):
    mixture = Mixture.of(demo()[0].T[None] * 10, ssdb.Framing(), 2)
    model, update = Nearest(ssdb.searcher(entries, device="cpu")), Update(pairwise=False)
    w = iterate(mixture, mixture.identity(), model, update, 2).demixing
    fit = iterate(mixture, w, model, update, 1)
    p, v = mixture.power(w).astype(float), fit.variances.astype(float)
    volume = np.linalg.slogdet(w[0].transpose(2, 0, 1).astype(complex))[1].sum()
    assert_allclose(fit.objective[0, 0], (p / v + np.log(v)).sum() - 2 * p.shape[2] * volume, 1e-5)


@pytest.mark.parametrize("pairwise", [False, True])
@pytest.mark.parametrize("searching", [False, True])
def test_eq_9_holds_at_convergence(entries, searching, pairwise):
    mixture = Mixture.of(scene(3, 3, seconds=4)[0].T[None] * 10, ssdb.Framing(), 3)
    model = Nearest(ssdb.searcher(entries, device="cpu")) if searching else Flat()

    def error(iterations):
        w = iterate(mixture, mixture.identity(), model, Update(pairwise, 3), iterations).demixing
        x = mixture.spectra[0].astype(complex)
        v = np.broadcast_to(model.variances(mixture.power(w, flat=model.flat))[0], x.shape)
        u = np.einsum("itf,jtf,ntf->nijf", x, x.conj(), 1 / v) / x.shape[1]
        u += np.einsum("f,nf,ij->nijf", mixture.noise[0], (1 / v).mean(axis=1), np.eye(3))
        head = np.einsum("kif,nijf,njf->fkn", w[0], u, w[0].conj())
        if searching:  # Its outputs have the microphone's scale, and not that of eq. 11.
            scales = np.einsum("fnn->fn", head) ** 0.5
            head = head / scales[:, :, None] / scales[:, None]
        return abs(head - np.eye(3)).max(axis=(1, 2)).mean()

    assert error(120) < 1e-3 < 0.03 < error(1)


def test_the_outputs_that_are_searched_add_up_to_the_first_microphone(entries):
    mixture = Mixture.of(demo()[0].T[None] * 10, ssdb.Framing(), 2)
    model = Nearest(ssdb.searcher(entries, device="cpu"))
    demixing = iterate(mixture, mixture.identity(), model, Update(pairwise=False), 2).demixing
    assert_allclose(demixing.sum(axis=1), mixture.identity()[:, 0], atol=1e-3)


def test_a_close_database_separates_far_better_than_an_open_one():
    """The paper's main result. With outputs left at the scale of eq. 11, the gap is 8 dB."""
    cases = [scene(angles=[80, 100], seconds=1.5, start=1.5 * n) for n in range(6)]
    others = frames_of(scene(angles=[80, 100], seconds=10, start=10)[1][..., 0])
    close = np.concatenate([others, *(frames_of(images[..., 0]) for _, images in cases)])

    def mean_gain(database):
        separate = ssbss.Separator(method="paper", database=database, device="cpu").separate
        return np.mean(
            [gain(each[..., 0], separate(mix, RATE).sources, mix) for mix, each in cases]
        )

    assert mean_gain(close) > mean_gain(others) + 10


def test_a_strategy_written_here_drives_algorithm_1(entries):
    mixture, truth = demo()
    strategy = Plain(entries)
    own = ssbss.separate(mixture, RATE, method="paper", search=strategy, iterations=12)
    exact = ssbss.separate(mixture, RATE, method="paper", database=entries, iterations=12)
    assert strategy.calls == 12
    assert gain(truth, own.sources, mixture) > 3
    assert (own.matches == exact.matches).mean() > 0.95


def test_the_default_method_takes_a_strategy_or_a_factory(entries, clean):
    mixture, truth = demo()
    strategy, made = Plain(entries), []
    assert gain(truth, ssbss.separate(mixture, RATE, search=strategy).sources, mixture) > 10
    assert strategy.calls

    def factory(table, *, device):
        made.append(Plain(np.concatenate([block for _, block in table.blocks()])))
        return made[-1]

    assert snr(clean("search").sources, ssbss.separate(mixture, RATE, search=factory).sources) > 30
    assert made and all(each.calls for each in made)


def test_each_method_separates_at_the_reference_scale_with_no_delay(method, clean):
    mixture, truth = demo()
    least = {"search": 12, "paper": 3}.get(method, 4)
    assert gain(truth, clean(method).sources, mixture) > least
    assert snr(truth, clean(method).sources) > least - 1.5


def test_the_default_beats_the_published_methods(clean):
    mixture, truth = demo()
    others = [gain(truth, clean(name).sources, mixture) for name in ("iva", "ica", "ilrma")]
    assert gain(truth, clean("search").sources, mixture) > max(others) + 3


def test_matches_lead_back_to_the_very_frames(voices):
    result = ssbss.separate(demo()[0], RATE, method="paper", database=voices)
    ids = result.matches[..., 0]
    seconds = np.broadcast_to(result.trace.seconds, ids.shape).ravel()
    places = voices.locate(ids)
    right = [
        "references" in p.file and abs(p.seconds - at) < 0.04
        for p, at in zip(places, seconds, strict=True)
    ]
    assert sum(right) > 0.3 * ids.size


def test_the_centroid_variant_uses_its_centroids(tmp_path):
    database = ssdb.build(tmp_path / "open.zarr", DEMO / "voices")
    result = ssbss.separate(demo()[0], RATE, method="paper", database=database, variant="centroids")
    assert (result.matches < 0).mean() > 0.1


@pytest.mark.parametrize("rate", [8000, RATE])
def test_the_ilrma_variant_falls_back_on_its_bases(tmp_path, rate):
    tone = np.sin(np.arange(RATE)) + np.random.default_rng(0).normal(0, 0.01, RATE)
    soundfile.write(tmp_path / "tone.wav", tone / 2, RATE)
    database = ssdb.build(tmp_path / "tone.zarr", tmp_path / "tone.wav")
    mixture, images = scene()
    audio, truth = (soxr.resample(each, RATE, rate) for each in (mixture, images[..., 0]))
    result = ssbss.separate(audio, rate, method="paper", database=database, variant="ilrma")
    assert (result.matches <= -(2**32)).mean() > 0.5
    assert gain(truth, result.sources, audio) > 12


@pytest.mark.parametrize("talkers", [3, 4, 8])
def test_more_talkers(talkers):
    mixture, images = scene(talkers, talkers, seconds=4)
    result = ssbss.separate(mixture, RATE, sources=talkers)
    assert gain(images[..., 0], result.sources, mixture) > 10


@pytest.mark.parametrize("effort", ["low", "high"])
def test_efforts(effort, clean):
    mixture, truth = demo()
    result = ssbss.separate(mixture, RATE, effort=effort)
    assert gain(truth, result.sources, mixture) > 10
    assert (len(result.objective) > len(clean("search").objective)) == (effort == "high")


def test_coincident_microphones_that_differ_only_in_level():
    truth = demo()[1]
    mixture = truth @ np.array([[0.9, 0.3], [0.4, 0.8]])
    assert gain(truth, ssbss.separate(mixture, RATE).sources, mixture) > 15


def test_a_talker_who_moves_is_followed():
    parts = [scene(angles=a, start=s, seconds=3) for a, s in (([30, 130], 0), ([55, 155], 3))]
    mixture, images = (np.concatenate(each) for each in zip(*parts, strict=True))
    result = ssbss.separate(mixture, RATE)
    assert_allclose(np.array(result.filters.starts) / RATE, [0, 3], atol=0.2)
    assert gain(images[..., 0], result.sources, mixture) > 12
    assert ssbss.separate(scene(seconds=6)[0], RATE).filters.starts == (0,)


def test_reference_channels_and_images():
    mixture, images = scene(2, 3)
    result = ssbss.separate(mixture, RATE, reference=2, images=True)
    assert result.channels == (0, 1, 2)
    assert_array_equal(result.images[..., 2], result.sources)
    assert min(snr(images[..., mic], result.images[..., mic]) for mic in range(3)) > 12
    chosen = ssbss.separate(mixture, RATE, channels=[2, 1])
    assert snr(ssbss.separate(mixture[:, [2, 1]], RATE).sources, chosen.sources) > 40


def test_a_batch_gives_the_single_results(separators, method):
    mixtures = [scene(start=start)[0] for start in (0, 3)] + [scene(seconds=1)[0]]
    separator = separators(method)
    for mixture, result in zip(mixtures, separator.separate_many(mixtures, RATE), strict=True):
        assert_array_equal(result.sources, separator.separate(mixture, RATE).sources)


def test_the_permutation_solver_undoes_a_shuffle():
    random = np.random.default_rng(0)
    activity = random.exponential(size=(1, 4, 200, 1)) ** 3 * random.exponential(
        size=(1, 4, 200, 99)
    )
    shuffle = random.permuted(np.tile(np.arange(4)[:, None], (1, 1, 99)), axis=1)
    order = by_activity(reordered(activity, shuffle))
    net = np.take_along_axis(shuffle, order, 1)
    assert (net == net[..., :1]).all()
    assert_array_equal(best_order(np.eye(3)[None, [2, 0, 1], :, None])[0, :, 0], [2, 0, 1])


@pytest.mark.parametrize("delays", [[-2.0, 1.5], [40.0, -70.0]])
def test_bins_below_the_voices_follow_the_delays(delays):
    mixture = Mixture.of(np.zeros((1, 2, RATE), np.float32), ssdb.Framing(), 2)
    turns = np.arange(1025)[:, None, None] / 2048 * np.outer([0, 1], delays)
    mixing = np.exp(-2j * np.pi * turns) + 1e-4 * np.eye(2)
    right = np.linalg.inv(mixing).transpose(1, 2, 0)[None].astype(np.complex64, order="C")
    wrong = right.copy()
    wrong[..., [2, 3, 6, 20]] = right[:, ::-1][..., [2, 3, 6, 20]]
    fit = Fit(wrong, np.ones((1, 2, 1, 1025), np.float32), None, None)
    differs = (with_rumble_placed(mixture, fit).demixing != right).any(axis=(0, 1, 2))
    assert list(np.flatnonzero(differs[1:]) + 1) == [20]


@pytest.mark.parametrize("rate", [16_000, 17_000, 22_050, 37_800, 44_100, 47_999, 88_200])
def test_the_bands_end_at_8_khz_with_no_extrapolation(rate):
    framing = ssdb.Framing.lasting(128, rate)
    falling = np.ones((4, 1025), np.float32)
    falling[:, -1] = 1e-3
    centroids = ssdb.Centroids(falling, ("a",) * 4, np.ones(4), ssdb.Framing())
    (band,) = make_bands([centroids], framing, [0, 8000], ssdb.searcher, "cpu")
    assert band.bins.stop - 1 == round(8000 * framing.frame / rate)
    assert band.strategy.spectra(np.arange(4)).min() > 0.999e-3
