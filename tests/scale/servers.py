"""Real servers for the tests, on the loopback interface alone."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import psutil

HOST = "127.0.0.1"
KEY, SECRET = "test-key", "test-secret"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def until(condition: Callable[[], Any], seconds: float = 120) -> Any:
    """The first true value that the condition gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def s3_environment(port: int) -> dict[str, str]:
    """Enough for an S3 client to look nowhere else for an endpoint or for credentials."""
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": HOST,
        "no_proxy": HOST,
    }


class Servers(ExitStack):
    """Processes that run and log in a folder, and are killed on leaving."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def start(self, *command: str) -> psutil.Popen:
        with (self.folder / "log").open("ab") as log:
            process = psutil.Popen(command, cwd=self.folder, stdout=log, stderr=subprocess.STDOUT)
        self.callback(kill, process)
        return process


def kill(process: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        process.kill()
        process.wait()


class Cluster(Servers):
    """`dask scheduler`, and `dask worker`s that stay dead when they are killed."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        (self.port,) = free_ports(1)
        self.address = f"tcp://{HOST}:{self.port}"
        self.workers: dict[str, psutil.Popen] = {}
        self.scheduler = self._dask("scheduler", f"--port={self.port}")

    def _dask(self, *command: str) -> psutil.Popen:
        quiet = f"--host={HOST}", "--no-dashboard", f"--dashboard-address={HOST}:0"
        return self.start(sys.executable, "-m", "dask", *command, *quiet)

    def staff(self, count: int) -> None:
        """Start workers until there are that many."""
        for port in free_ports(count - len(self.workers)):
            options = f"--worker-port={port}", f"--local-directory={self.folder}", "--nthreads=1"
            worker = self._dask("worker", self.address, "--no-nanny", *options)
            self.workers[f"tcp://{HOST}:{port}"] = worker
        until(lambda: listening(self.port))
        with self.client() as client:
            until(lambda: client.nthreads().keys() == self.workers.keys())

    def client(self) -> Any:
        from distributed import Client

        return Client(self.address, set_as_default=False)

    def kill_worker(self, address: str) -> None:
        kill(self.workers.pop(address))

    @contextmanager
    def losing_a_worker(self, event: str, pattern: str) -> Iterator[None]:
        """SIGKILL the first worker that is about to do that to such a path, so within a job."""
        (fuse := self.folder / "fuse").touch()

        def watch(name: str, arguments: tuple[Any, ...]) -> None:
            if name == event and fnmatch(str(arguments[0]), pattern):
                with suppress(FileNotFoundError):
                    fuse.unlink()
                    os.kill(os.getpid(), signal.SIGKILL)

        with self.client() as client:
            client.run(lambda: sys.addaudithook(watch))
        yield
        (victim,) = [address for address, worker in self.workers.items() if worker.poll()]
        assert self.workers.pop(victim).returncode == -signal.SIGKILL


def start_seaweed(servers: Servers, weed: str, port: int) -> None:
    """An S3 server that accepts only KEY and SECRET."""
    user = {
        "name": "tester",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (servers.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    inner = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip([*inner, "s3.port.grpc"], free_ports(len(inner) + 1), strict=True))
    for name, number in ports.items():  # It has no option to put these sockets elsewhere.
        stray = Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{number}.sock")
        servers.callback(stray.unlink, missing_ok=True)
    servers.start(
        *(weed, "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0", "-master.electionTimeout=1s"),
        *("-s3", "-s3.config=s3.json", f"-s3.port={port}", "-s3.port.iceberg=0"),
        *("-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"),
        *(f"-{name}={number}" for name, number in ports.items()),
    )
    until(lambda: listening(port))
