"""Real servers on loopback, and one tiny finished workspace. A guard refuses and records any other connection."""

import socket
import sys
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest
from workspaces import class_folders, command, guarded, make

LOOPBACK_ONLY = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else None
    else:
        host = arguments[0] if event in ("socket.getaddrinfo", "socket.gethostbyname") else None
    if host not in (None, "127.0.0.1", "localhost", "::1"):
        with open(os.environ["GUARD_LOG"], "a") as log:
            print(event, host, sys.argv, file=log)
        raise OSError("refused by the guard")

sys.addaudithook(refuse)
"""
SETTINGS = {
    "folds": {"main": {}},
    "arms": ["mixmatch"],
    "data__range_pattern": None,
    "split__labelled_frames": None,
    "detector__model": None,
    "train__steps": 60,
    "train__seeds": [0, 1],
    "sweeps__beta": [0.5, 4],
}


class Loopback:
    """Runs commands and servers under the guard, with an empty home folder and dummy credentials."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "refused"
        (folder / "sitecustomize.py").write_text(LOOPBACK_ONLY)
        self.variables = {"PYTHONPATH": str(folder), "GUARD_LOG": str(self.log), "HOME": str(folder)}
        self.variables |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
        self.variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}

    def run(self, workspace, *arguments, **variables):
        return command(workspace, *arguments, **self.variables | variables)

    @contextmanager
    def server(self, *arguments, says="", **variables):
        """Start `python ARGUMENTS PORT` and wait until it listens and `says` so. Afterwards end it and its children."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        environment, _ = guarded(self.folder / "server", **self.variables | variables)
        with (output := self.folder / f"{port}.log").open("w") as file:
            process = psutil.Popen(
                [sys.executable, *arguments, str(port)], cwd=self.folder, env=environment, stdout=file
            )
        try:
            while not (says in output.read_text() and is_listening(port)):
                assert process.poll() is None
                time.sleep(0.2)
            yield SimpleNamespace(address=f"127.0.0.1:{port}", process=process)
        finally:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def loopback(tmp_path_factory):
    loopback = Loopback(tmp_path_factory.mktemp("loopback"))
    yield loopback
    assert not loopback.log.exists(), loopback.log.read_text()


@pytest.fixture(scope="session")
def new_workspace(tmp_path_factory):
    data = class_folders(tmp_path_factory.mktemp("data"))
    return lambda name="w": make(tmp_path_factory.mktemp("workspace") / name, data, **SETTINGS)


@pytest.fixture(scope="session")
def mlflow_uri(loopback):
    options = ["--backend-store-uri", "sqlite:///server.db", "--workers", "1", "--host", "127.0.0.1", "--port"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with loopback.server("-m", "mlflow", "server", *options, **quiet) as server:
        yield f"http://{server.address}"


@pytest.fixture(scope="session")
def finished(new_workspace, loopback, mlflow_uri):
    """Its jobs ran in turn, tracked by the server."""
    workspace = new_workspace()
    output = loopback.run(workspace, "cgda", "run", MLFLOW_TRACKING_URI=mlflow_uri)
    assert "MLflow is not being updated" not in output
    return workspace
