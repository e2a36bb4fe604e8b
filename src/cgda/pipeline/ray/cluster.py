"""Joining a Ray cluster. Ray loads only when an address is set."""

import logging
import os
import re
import socket
from importlib.util import find_spec
from pathlib import Path

import cgda
from cgda.config.schema import Config
from cgda.errors import CgdaError

PATIENCE_SECONDS = 3
DEFAULTS = {
    # Despite its name, this only keeps the driver from finding its own address by opening a socket to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # With these at Ray's own values, a port that is not Ray's takes minutes to give up on.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_gcs_rpc_server_connect_timeout_s": str(PATIENCE_SECONDS),
    "RAY_py_gcs_connect_timeout_s": str(PATIENCE_SECONDS),
    # Under `uv run`, Ray would upload the whole workspace, images included.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
WITHOUT = "To train without a cluster, set ray.address to null and unset RAY_ADDRESS."


def cluster_address(config: Config) -> str | None:
    """The address that is set, if any, once something is seen to listen there."""
    address = config.ray.address or os.environ.get("RAY_ADDRESS")
    if not address:
        return None
    named = f"{'ray.address' if config.ray.address else 'RAY_ADDRESS'} is {address}"
    match = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise CgdaError(f"{named}. Write the HOST:PORT that `ray start --head` printed. {WITHOUT}")
    if not find_spec("ray"):
        raise CgdaError(f"{named}, but Ray is not installed. Install cgda's extra: pip install '.[ray]'. {WITHOUT}")
    try:
        socket.create_connection((match[1].strip("[]"), int(match[2])), PATIENCE_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise CgdaError(f"{named}, which does not answer ({error}). Start the cluster. {WITHOUT}") from None
    return address


def join(address: str) -> None:
    """Connect, once for all of a run's stages. The nodes are sent this very code, so theirs cannot differ."""
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    import ray

    if ray.is_initialized():
        return
    try:
        code = {"py_modules": [str(Path(cgda.__file__).parent)], "excludes": ["__pycache__"]}
        ray.init(address, runtime_env=code, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error.__cause__ or error).partition("Last connection error")[0].split())[:300]
        raise CgdaError(
            f"Could not join Ray at {address} ({cause}). Run cgda on one of the cluster's nodes, "
            f"with its token and its versions of Python and Ray. {WITHOUT}"
        ) from None
