import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import ssdb
import ssdb_faiss
from ssdb.cli import main
from ssdb.search.exact import Resident
from ssdb.testing import check, speechlike
from ssdb_faiss import codes, factory, stored, strategy
from ssdb_faiss.strategy import Approximate

pytest.importorskip("faiss")


def approximate(table, **options):
    return ssdb.searcher(table, "faiss", device="cpu", smallest=0, **options)


def recall(table, search, queries):
    ids, entries = map(np.concatenate, zip(*table.blocks(), strict=True))
    return check(search.search(queries), queries, entries, 1, ids)


@pytest.fixture
def indexed(db):
    ssdb_faiss.index(db, smallest=0)
    return db.latest()


def test_a_higher_recall_costs_more_and_holds_on_other_queries():
    entries, queries = speechlike(9000, 33), speechlike(600, 33, seed=1)
    rough, fine = (approximate(entries, recall=wanted) for wanted in (0.8, 0.98))
    assert rough.effort < fine.effort
    assert check(rough.search(queries), queries, entries, 1) >= 0.8
    assert check(fine.search(queries), queries, entries, 1) >= 0.98


def test_a_stored_index_is_used(indexed, guest, monkeypatch, caplog):
    monkeypatch.delattr(factory, "build")
    search = ssdb.searcher(indexed, "faiss", device="cpu")
    assert isinstance(search, Approximate)
    assert recall(indexed, search, guest) >= 0.95
    assert not caplog.text
    assert not ssdb.verify(indexed.location).leftovers


def test_an_index_of_too_low_a_recall_is_not_used(indexed):
    assert stored.load(indexed).recall < 1
    assert isinstance(approximate(indexed, recall=1), Resident)


@pytest.mark.parametrize("change", ["add", "remove", "select"])
def test_an_index_of_other_entries_is_never_used(indexed, choir, guest, change, caplog):
    now = {
        "add": lambda: ssdb.add(indexed.location, choir / "guest.wav", label="ana"),
        "remove": lambda: ssdb.remove(indexed.location, labels=["ben"]),
        "select": lambda: indexed.select("cy"),
    }[change]()
    assert recall(now, approximate(now), guest) >= 0.95
    assert "ssdb index" in caplog.text


def test_a_view_has_its_own_index(indexed):
    ssdb_faiss.index(indexed.select("cy"), smallest=0)
    now = indexed.latest()
    assert stored.load(now.select("cy")).map.answers.max() < now.select("cy").shape[0]
    assert stored.load(now).map.answers.max() >= now.select("cy").shape[0]


def test_a_small_table_is_searched_exactly():
    assert isinstance(ssdb.searcher(speechlike(1000, 64), "faiss", device="cpu"), Resident)


def test_rows_outside_the_cache_come_from_the_table(indexed, guest, monkeypatch):
    expected = approximate(indexed).search(guest, 4)
    monkeypatch.setattr(strategy, "_cached_rows", lambda *_: 5)
    search = approximate(indexed)
    hits = search.search(guest, 4)
    np.testing.assert_equal(vars(hits), vars(expected))
    np.testing.assert_allclose(search.spectra(hits.ids), indexed.spectra(hits.ids), 1e-5, 1e-9)
    assert len(search._cache._held) == 5


def test_a_memory_cap_is_kept_or_refused(db, indexed, guest):
    assert recall(indexed, approximate(indexed, memory=65 << 20), guest) >= 0.95
    with pytest.raises(ssdb.InputError, match="needs 65 MB"):
        approximate(indexed, memory=40 << 20)
    with pytest.raises(ssdb.InputError, match="run ssdb index"):
        approximate(db, memory=1 << 30)


def test_a_code_is_within_half_a_step_of_its_weight():
    weights = ssdb.weights_and_levels(
        speechlike(50, 65) ** np.linspace(0, 4, 50, dtype="f4")[:, None]
    )[0]
    coded, scales = np.empty(weights.shape, np.uint8), np.empty((50, 2), np.int32)
    codes.encode(weights, coded, scales)
    decoded = (scales[:, :1] + scales[:, 1:] * coded).view(np.float32)
    np.testing.assert_allclose(decoded, weights, 0.08)


@pytest.mark.parametrize(
    "forged",
    [
        lambda arrays, facts: arrays["answers"].put(0, 10**6),
        lambda arrays, facts: arrays["answers"].put(0, -1),
        lambda arrays, facts: arrays["answers"].fill(0),
        lambda arrays, facts: arrays.update(answers=arrays["answers"][:1]),
        lambda arrays, facts: arrays.update(centres=arrays["centres"][:, 1:]),
        lambda arrays, facts: arrays.pop("anchors"),
        lambda arrays, facts: facts.update(effort=10**9),
        lambda arrays, facts: facts.update(recall="high"),
        lambda arrays, facts: facts.clear(),
    ],
)
def test_a_forged_index_is_refused(db, forged):
    sketches, answers = np.zeros((2, 128), np.uint8), np.arange(128, dtype=np.int32).reshape(2, -1)
    arrays = vars(stored.Map(sketches, sketches, sketches, answers))
    facts = {"effort": 8, "recall": 0.9}
    assert isinstance(approximate(ssdb.attach(db, stored._name(db), arrays, facts)), Approximate)
    forged(arrays, facts)
    with pytest.raises(ssdb.DatabaseError, match="index is damaged"):
        approximate(ssdb.attach(db, stored._name(db), arrays, facts))


def test_the_commands_index_and_find_an_enrolled_file(db, choir):
    made = json.loads(CliRunner().invoke(main, ["index", db.location, "--json"]).stdout)
    assert (made["entries"], made["exact"]) == (db.shape[0], True)
    ssdb_faiss.index(db, smallest=0)
    line = ["query", db.location, str(choir / "voices/ben/1.wav"), "--search=faiss", "--json"]
    frames = json.loads(CliRunner().invoke(main, line).stdout)["frames"]
    assert [each["hits"][0]["seconds"] for each in frames] == [each["seconds"] for each in frames]
    assert max(each["hits"][0]["divergence"] for each in frames) < 0.01


@pytest.mark.parametrize("wanted", [0, 1.5, float("nan")])
def test_a_recall_is_a_share(db, wanted):
    with pytest.raises(ssdb.InputError, match="recall must be"):
        ssdb_faiss.index(db, wanted)


def test_a_missing_extra_gives_the_command_that_installs_it(db, choir, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    for line in (["index"], ["query", str(choir / "guest.wav"), "--search=faiss"]):
        result = CliRunner().invoke(main, [line[0], db.location, *line[1:]])
        assert result.exit_code == 1
        assert "pip install '.[faiss]'" in result.stderr
