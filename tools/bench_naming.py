"""How often tracks get the right name, and how often strangers get any.

\b
    SSBSS_DATA=DATA python tools/bench_naming.py clips [--only SCENE]... [--seed N]...
    python tools/bench_naming.py meetings --cache DIR [--seed N]...
    python tools/bench_naming.py remembered --cache DIR [--seed N]...
    python tools/bench_naming.py crowd --cache DIR
"""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import soundfile
import soxr
from scipy.optimize import linear_sum_assignment

import meetings
import scenes
import ssbss
import ssdb
from measuring import heading, row
from meeting_scores import activity
from meetings import SECONDS, Case
from scenes import FOLDER, RATE, data_option
from ssbss import naming
from ssdb.threads import one_core

ROOMS = "lab", "recorder", "seats", "cafe"
CLIPS = "paper", "head", "lab", "one-second", "noisy", "three", "long", "meeting"
GROUP = 4
LEAST_SECONDS = 10
SPEEDS = np.geomspace(0.84, 1.19, 9)
CROWD = 2000

seeds_option = click.option("--seed", "seeds", type=click.IntRange(0), multiple=True, default=[0])
cache_option = click.option(
    "--cache", type=FOLDER, required=True, help="Keep meetings and databases here."
)

Scores = defaultdict[str, Counter[str]]
"""By the title of a row."""


class Heard(NamedTuple):
    """A separated recording. For each talker: who they are, and their track, if they got one."""

    result: ssbss.Result
    people: list[str]
    tracks: list[int | None]

    def names(self, database: ssdb.Database | None = None) -> list[str | None]:
        """Each talker's label: as given, or as that database would give it."""
        names, confidences = self.result.names, self.result.confidences
        if database:
            listener = naming.Listener(naming.Voices(database), len(names), RATE, None)
            listener.hear(self.result.sources.T)
            names, confidences = zip(*((n.name, n.confidence) for n in listener.names()))  # noqa: B905
        return [None if n is None or not confidences[n] else names[n] for n in self.tracks]


def tally(people: Sequence[str], names: Sequence[str | None], labels: Iterable[str]) -> Counter:
    """A label is a person, and after a space whatever tells their enrolments apart."""
    counts, known = Counter[str](), {label.split()[0] for label in labels}
    for person, name in zip(people, names, strict=True):
        if person in known:
            right = name is not None and name.split()[0] == person
            counts.update(enrolled=1, right=int(right), wrong=int(bool(name) and not right))
        else:
            counts.update(strangers=1, named=int(bool(name)))
    return counts


def show(scores: Scores) -> None:
    heading("", "Enrolled", "Right name", "Wrong name", "Strangers", "Given a name")
    for title, counts in scores.items():
        right, wrong = (counts[key] / max(counts["enrolled"], 1) for key in ("right", "wrong"))
        named = f"{counts['named'] / max(counts['strangers'], 1):.1%}"
        row(title, counts["enrolled"], f"{right:.1%}", f"{wrong:.1%}", counts["strangers"], named)


def separated(case: Case, **options: object) -> Heard:
    """Tracks go to the talkers whose turns they share most."""
    audio = soundfile.read(case.mix)[0]
    result = ssbss.separate(audio, RATE, device="cpu", **options)
    spans = [[] for _ in result.names]
    for turn in result.turns:
        spans[turn.source].append(slice(round(turn.start * RATE), round(turn.end * RATE)))
    shared = activity(case.turns(), len(audio)).astype(int) @ activity(spans, len(audio)).T
    tracks = dict(zip(*linear_sum_assignment(-shared), strict=True))
    talkers = sorted({line.split()[7] for line in case.rttm.read_text().splitlines()})
    people = [each.split("-")[1] for each in talkers]
    return Heard(result, people, [tracks.get(n) for n in range(len(people))])


def built(path: Path, voices: Iterable[tuple[str, Sequence[np.ndarray]]]) -> ssdb.Database:
    """A database of centroids, from each label's takes, unless it is there already."""
    if not path.exists():
        with tempfile.TemporaryDirectory() as folder:
            for number, (label, takes) in enumerate(voices):
                for take, audio in enumerate(takes):
                    # A trailing zero or more keeps a take that two labels share from being dropped.
                    scenes.write(Path(folder, label, f"{take}.wav"), np.pad(audio, (0, number)))
            ssdb.build(path, folder, frames=False)
    return ssdb.open(path)


def read(files: Iterable[Path]) -> list[np.ndarray]:
    return [soundfile.read(file, dtype="float32")[0] for file in files]


def pool(data: Path) -> list[Path]:
    return sorted((data / "speech" / "pool").glob("*.flac"))


def enrolments(data: Path) -> dict[str, list[Path]]:
    return {each.name: sorted(each.iterdir()) for each in sorted(data.glob("speech/enrol/*"))}


@click.group(help=__doc__)
@click.pass_context
def main(context: click.Context) -> None:
    context.with_resource(one_core())


@main.command()
@data_option
@seeds_option
@click.option("--only", multiple=True, default=CLIPS, type=click.Choice(list(scenes.SCENES)))
def clips(data: Path, seeds: Sequence[int], only: Sequence[str]) -> None:
    """With all 16 voices enrolled; and the same tracks, with their talkers left out."""
    scores: Scores = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        database = ssdb.build(Path(folder, "db"), data / "speech" / "enrol", frames=False)
        for name, cases in (each for seed in seeds for each in scenes.rendered(only, data, seed)):
            count = len(cases[0].talkers)
            separator = ssbss.Separator(database=database, sources=count, device="cpu")
            for case in cases:
                result = separator.separate(case.mixture, RATE)
                order = ssbss.evaluate(case.references, result.sources).order
                heard = Heard(result, [each.name for each in case.talkers], list(order))
                others = database.select({*database.labels} - {*heard.people})
                scores[name] += tally(heard.people, heard.names(), database.labels)
                scores[name] += tally(heard.people, heard.names(others), others.labels)
    show(scores)


@main.command("meetings")
@data_option
@seeds_option
@cache_option
def whole_meetings(data: Path, seeds: Sequence[int], cache: Path) -> None:
    """With half of the 16 voices and the pool enrolled, from files that the meeting lacks.

    The same tracks are also named with only those 8 voices, and with each two of them.
    """
    files, crowd = enrolments(data), [file.stem for file in pool(data)]
    voices = {f"{p} {n}": own[n:] for p, own in files.items() for n in range(len(own))}
    voices |= {file.stem: [file] for file in pool(data)}
    database = built(cache / "voices.zarr", ((label, read(own)) for label, own in voices.items()))
    scores: Scores = defaultdict(Counter)
    for name, seed in ((name, seed) for name in ROOMS for seed in seeds):
        for case in meetings.rendered(name, data, cache / f"seed{seed}-{SECONDS}s", seed, SECONDS):
            used = meetings.used(name, data, seed, SECONDS, int(case.name))
            rng = np.random.default_rng([seed, ROOMS.index(name), int(case.name)])
            labels = []
            for person in rng.choice(list(files), len(files) // 2, replace=False):
                first = max((n + 1 for n, f in enumerate(files[person]) if f in used), default=0)
                labels += [f"{person} {first}"] * (first < len(files[person]))
            heard = separated(case, database=database.select(labels + crowd))
            counts = tally(heard.people, heard.names(), labels)
            scores[name] += counts
            scores["all"] += counts
            pairs = [labels[n : n + 2] for n in range(0, len(labels), 2)]
            for title, few in [("8 labels", labels), *(("2 labels", each) for each in pairs)]:
                scores[title] += tally(heard.people, heard.names(database.select(few)), few)
    show(defaultdict(Counter, sorted(scores.items(), key=lambda each: each[0] not in ROOMS)))


@main.command()
@data_option
@seeds_option
@cache_option
def remembered(data: Path, seeds: Sequence[int], cache: Path) -> None:
    """Groups of four meet twice, in two scenes and with other words. Each meeting's tracks are
    enrolled, and name the other's. People count if they have 10 s in both; the other groups'
    people are the strangers."""
    scores: Scores = defaultdict(Counter)
    for seed in seeds:
        cases = [*_meeting_twice(data, seed, cache / f"twice{seed}")]
        heard = [separated(case) for case in cases]
        seconds = [[sum(s.stop - s.start for s in t) / RATE for t in c.turns()] for c in cases]
        for n, first in enumerate(heard):
            tracks = zip(first.people, first.tracks, seconds[n], strict=True)
            voices = [(p, t, s) for p, t, s in tracks if t is not None]
            with tempfile.TemporaryDirectory() as folder:
                takes = ((p, [first.result.sources[:, t]]) for p, t, _ in voices)
                database = built(Path(folder, "db"), takes)
                brief = {p for p, s in zip(first.people, seconds[n]) if s < LEAST_SECONDS}  # noqa: B905
                for m in (n ^ 1, (n + 2) % len(heard), (n + 5) % len(heard)):
                    named = zip(heard[m].people, heard[m].names(database), seconds[m], strict=True)
                    kept = [(p, x) for p, x, s in named if s >= LEAST_SECONDS and p not in brief]
                    counts = tally([p for p, _ in kept], [x for _, x in kept], first.people)
                    scores[f"enrolled in {cases[n].folder.name}"] += counts
                    scores["all"] += counts
    show(defaultdict(Counter, sorted(scores.items(), reverse=True)))


def _meeting_twice(data: Path, seed: int, out: Path) -> Iterator[Case]:
    people = np.random.default_rng(seed).permutation(list(enrolments(data))).reshape(-1, GROUP)
    for group, half in np.ndindex(len(people), 2):
        name = ROOMS[(group + half * (1 + seed % 3)) % len(ROOMS)]
        case = Case(meetings.SCENES[name], out / name, f"{group}{half}")
        if not case.rttm.exists():
            with tempfile.TemporaryDirectory() as folder:
                for person in people[group]:
                    (own := Path(folder, "speech", "test", person)).mkdir(parents=True)
                    for file in sorted(data.glob(f"speech/*/{person}/*"))[half::2]:
                        (own / file.name).symlink_to(file.absolute())
                for part in "rooms", "speech/pool":
                    Path(folder, part).symlink_to((data / part).absolute())
                rng = np.random.default_rng([seed, group, half])
                meetings.render(case, GROUP, SECONDS * RATE, Path(folder), rng)
        yield case


@main.command()
@data_option
@cache_option
def crowd(data: Path, cache: Path) -> None:
    """The CPU time that 2,000 labels add, from opening the database to the names.

    They are the 16 voices' last files, and the pool played at nine speeds.
    """
    import ssdb_faiss

    def voices() -> Iterator[tuple[str, list[np.ndarray]]]:
        people = enrolments(data)
        yield from ((person, read(files[-2:])) for person, files in people.items())
        for number in range(CROWD - len(people)):
            (take,), speed = read([pool(data)[number // len(SPEEDS)]]), SPEEDS[number % len(SPEEDS)]
            yield f"pool{number}", [soxr.resample(take, RATE * speed, RATE)]

    database = built(cache / "crowd.zarr", voices())
    began = time.process_time()
    naming.index(database)
    click.echo(f"Indexing took {time.process_time() - began:.1f} s.")
    forced = partial(ssdb_faiss.approximate, smallest=CROWD // 4)
    searches = {"exact": "exact", "faiss": "faiss", "faiss, made to index": forced}
    heading("Meeting", "No database, s", *(f"{each}, s more" for each in searches), "Same", "Right")
    for name in ROOMS:
        *_, case = meetings.rendered(name, data, cache / f"seed0-{SECONDS}s", 0, SECONDS)
        seconds, heard = [], []
        for search in None, None, *searches.values():
            options = {"database": database.location, "search": search} if search else {}
            began = time.process_time()
            heard.append(separated(case, **options))
            seconds.append(time.process_time() - began)
        same = [each.names() == heard[2].names() for each in heard[3:]]
        right = tally(heard[2].people, heard[2].names(), database.labels)["right"]
        more = (each - seconds[1] for each in seconds[2:])
        row(name, seconds[1], *more, same, f"{right} of {len(heard[2].people)}")


if __name__ == "__main__":
    main()
