"""A PostgreSQL server for the tests, on loopback and in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def _programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if not found:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("This test needs PostgreSQL's server programs, and there are none here.")
    return Path(found).resolve().parent


@contextmanager
def running():
    """Gives the server's connection string."""
    programs = _programs()
    # PostgreSQL refuses to run as root, and no other user may enter pytest's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="trustsql-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            finished = subprocess.run(
                command, cwd=folder, user=user, capture_output=True, text=True
            )
            assert finished.returncode == 0, finished.stdout + finished.stderr

        run("initdb", "--username=tester", "--auth=trust", "--no-sync", "--locale=C.UTF-8")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")
        try:
            yield f"host=127.0.0.1 port={port} user=tester dbname=postgres"
        finally:
            run("pg_ctl", "stop", "--wait", "--mode=immediate")
