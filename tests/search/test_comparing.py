import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import ssdb
from ssdb.cli import main
from ssdb.search import registry
from ssdb.testing import speechlike

PLUGIN = """
import ssdb

class RunnerUp:
    def __init__(self, table, device):
        self.exact = ssdb.searcher(table, device=device)

    def search(self, power, k):
        return ssdb.Hits(*(each[:, 1:] for each in vars(self.exact.search(power, k + 1)).values()))

def absent(table, device):
    raise ssdb.UnavailableError("no oracle")
"""


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """Install the strategies runner-up and absent."""
    (tmp_path / "trial.py").write_text(PLUGIN)
    (metadata := tmp_path / "trial-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: trial\nVersion: 1\n")
    points = "[ssdb.search]\nrunner-up = trial:RunnerUp\nabsent = trial:absent\n"
    (metadata / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registered", registry._registered.__wrapped__)


def compare(db, choir, *options):
    return CliRunner().invoke(main, ["compare", db.location, str(choir / "guest.wav"), *options])


def test_a_strategy_is_scored_against_exact_search(plugins):
    entries, queries = speechlike(200, 33), speechlike(30, 33, seed=1)
    result = ssdb.compare(entries, queries, k=4, names=["runner-up"], batch=7)
    exact, other = result.strategies
    assert (exact.name, exact.recall_at_1, exact.recall_at_k, exact.excess) == ("exact", 1, 1, 0)
    assert (other.recall_at_1, other.recall_at_k) == (0, 0.75)
    best, second = ssdb.searcher(entries).search(queries, 2).divergences.mean(axis=0)
    assert other.excess == pytest.approx(second / best - 1)
    assert min(other.latency, other.build) > 0


def test_the_table_says_what_was_skipped(db, choir, plugins):
    _, heads, exact, skipped = compare(db, choir, "--search=absent").stdout.splitlines()
    assert heads.split()[:3] == ["search", "recall@1", "recall@5"]
    assert exact.split()[:4] == ["exact", "1.000", "1.000", "0.000%"]
    assert skipped == "Skipped absent: no oracle"


def test_json_and_plot(db, choir, tmp_path):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "plot.svg"
    result = compare(db, choir, "--search=exact", "--frames=20", "--json", f"--plot={plot}")
    facts = json.loads(result.stdout)
    assert (facts["entries"], facts["queries"], facts["k"]) == (db.shape[0], 20, 5)
    assert [each["name"] for each in facts["strategies"]] == ["exact"]
    assert "queries per second" in plot.read_text()


def test_refusals(db, choir, monkeypatch):
    pytest.importorskip("matplotlib")
    assert "unknown search 'psychic'" in compare(db, choir, "--search=psychic").stderr
    assert "name a .png" in compare(db, choir, "--plot=plot.doc").stderr
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install '.[plot]'" in compare(db, choir, "--plot=plot.png").stderr


@pytest.mark.parametrize("most", [3, 50, 10_000])
def test_sampled_queries_cover_all_the_audio(db, choir, most):
    power = ssdb.sample_queries(choir / "voices", db.framing, most)
    ids = ssdb.searcher(db).search(power).ids[:, 0]
    even = (np.arange(len(ids)) + 0.5) * db.shape[0] / len(ids)
    assert len(ids) == min(most, db.shape[0])
    np.testing.assert_allclose(ids, even, atol=db.shape[0] / len(ids) / 2)
