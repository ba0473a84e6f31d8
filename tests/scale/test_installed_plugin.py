"""A strategy from another distribution joins the commands."""

import json
import os
import subprocess
import sys

from scale.commands import facts

PLUGIN = """
import ssdb

def johns(table, *, device):
    return ssdb.searcher(table.select("john"), device=device)
"""


def test_it_appears_in_search_and_answers_queries(corpus, db, tmp_path):
    (tmp_path / "outsider.py").write_text(PLUGIN)
    (metadata := tmp_path / "outsider-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: outsider\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[ssdb.search]\njohns = outsider:johns\n")

    def printed(*arguments):
        command = sys.executable, "-m", "ssdb.cli", *arguments
        return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(tmp_path)})

    assert b"johns" in printed("query", "--help")
    assert b"johns" in printed("separate", "--help")
    query = "query", db.location, corpus / "voices/ljspeech/01.flac"
    assert json.loads(printed(*query, "--search=johns", "--json")) == facts(*query, "--label=john")
