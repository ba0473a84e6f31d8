"""The store against a list in memory, through random histories."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import ssdb
from ssdb_store.sounds import files, save, table, voice

FRAMING = ssdb.Framing(8000, 256, 64)
SOUNDS = [voice(100 + 20 * n, 0.1 + 0.02 * n, 8000) for n in range(10)]
takes = st.lists(st.integers(0, len(SOUNDS) - 1), min_size=1, max_size=3, unique=True)
labels = st.sampled_from(["ana", "ben", "../é <b>"])


@dataclass
class Held:
    take: int
    label: str
    entries: dict[int, bytes]


class Store(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary = tempfile.TemporaryDirectory()
        self.folder = Path(self.temporary.name)
        self.path = self.folder / "db"
        self.files = [save(self.folder / f"{n}.wav", s, 8000) for n, s in enumerate(SOUNDS)]
        self.held, self.next_id, self.attached = [], 0, None

    def teardown(self):
        self.temporary.cleanup()

    def make(self, path, chosen, label):
        audio = [self.files[take] for take in chosen]
        ssdb.build(path, audio, label=label, framing=FRAMING, centroids=2)

    def expect(self, chosen, label):
        for take in chosen:
            if all(each.take != take for each in self.held):
                rows = np.concatenate([p for _, p in ssdb.queries(self.files[take], FRAMING)])
                entries = {i: row.tobytes() for i, row in enumerate(rows, self.next_id)}
                self.held.append(Held(take, label, entries))
                self.next_id, self.attached = self.next_id + len(rows), None

    @initialize(chosen=takes, label=labels)
    def build(self, chosen, label):
        self.make(self.path, chosen, label)
        self.expect(chosen, label)

    @rule(chosen=takes, label=labels)
    def add(self, chosen, label):
        ssdb.add(self.path, [self.files[take] for take in chosen], label=label)
        self.expect(chosen, label)

    @rule(chosen=takes, label=labels)
    def merge(self, chosen, label):
        other = tempfile.mkdtemp(dir=self.folder)
        self.make(other, chosen, label)
        ssdb.merge(self.path, other)
        self.expect(chosen, label)

    @precondition(lambda self: self.held)
    @rule(index=st.integers(0, 9), whole_label=st.booleans())
    def remove(self, index, whole_label):
        target = self.held[index % len(self.held)]
        if whole_label:
            ssdb.remove(self.path, labels=target.label)
            self.held = [each for each in self.held if each.label != target.label]
        else:
            ssdb.remove(self.path, files=self.files[target.take])
            self.held.remove(target)
        self.attached = None

    @rule()
    def compact(self):
        ssdb.compact(self.path)

    @rule(value=st.integers(0, 9))
    def attach(self, value):
        ssdb.attach(ssdb.open(self.path), "index", {"value": [value]})
        self.attached = value

    @invariant()
    def agrees(self):
        db = ssdb.open(self.path)
        expected = [entry for each in self.held for entry in each.entries.items()]
        assert list(table(db).items()) == expected
        assert db.shape == (len(expected), FRAMING.bins)
        assert {*db.labels} == {each.label for each in self.held}
        assert {*db.centroids(db.centroid_lengths[0]).labels} == {*db.labels}
        for each in self.held:
            (place,) = db.select(each.label).locate([max(each.entries)])
            assert (place.label, Path(place.file)) == (each.label, self.files[each.take])
        attachment = db.attachment("index")
        assert (attachment and attachment.arrays["value"][0]) == self.attached
        assert ssdb.verify(self.path).leftovers == ()
        disk = b"".join(files(self.path).values())
        on_disk = {take for take, sound in enumerate(SOUNDS) if sound.tobytes() in disk}
        assert on_disk == {each.take for each in self.held}


TestStore = Store.TestCase
TestStore.settings = settings(
    max_examples=10, stateful_step_count=12, deadline=None, derandomize=True, database=None
)
