import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
import soundfile
from threadpoolctl import threadpool_limits

import ssbss
import ssdb
from scale.servers import Cluster, free_ports, s3_environment
from ssdb_store.sounds import save

DEMO = Path(ssbss.__file__).parent / "data" / "demo"


@pytest.fixture(scope="session")
def s3_port() -> int:
    return free_ports(1)[0]


@pytest.fixture(scope="module", autouse=True)
def environment(s3_port: int) -> Iterator[None]:
    """Workers inherit it, so no S3 client knows of any other server.

    BLAS rounds differently on more threads, so here and on the workers it has one.
    """
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        for library in ("OMP", "OPENBLAS", "MKL"):
            patch.setenv(f"{library}_NUM_THREADS", "1")
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in s3_environment(s3_port).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def servers(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    pytest.importorskip("distributed")
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(servers: Cluster) -> Cluster:
    """Two workers, whatever an earlier test did to them."""
    servers.staff(2)
    return servers


@pytest.fixture(scope="session")
def corpus(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder with voices/<label>/*.flac and mixes/*.wav."""
    folder = tmp_path_factory.mktemp("corpus")
    shutil.copytree(DEMO / "voices", folder / "voices", ignore=shutil.ignore_patterns("0[4-9].*"))
    audio, rate = soundfile.read(DEMO / "mixture.flac", dtype="float32")
    for take in range(4):
        save(folder / "mixes" / f"{take}.wav", audio[take * rate // 2 :][: 3 * rate // 2], rate)
    return folder


@pytest.fixture(scope="session")
def db(corpus: Path) -> ssdb.Database:
    """The voices, built in this process."""
    with threadpool_limits(1):
        return ssdb.build(corpus / "voices.zarr", corpus / "voices", centroids=16, mapper=map)


@pytest.fixture(scope="session")
def separated(corpus: Path, db: ssdb.Database) -> Path:
    """The mixes, separated in this process."""
    planned = ssbss.plan([corpus / "mixes"], corpus / "separated")
    with threadpool_limits(1):
        ssbss.separate_files(ssbss.Separator(database=db, device="cpu"), planned)
    return corpus / "separated"
