"""A real, throwaway PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

PASSWORD = "planted/pass%word@42"


def find_programs():
    """The folder of PostgreSQL's server programs: Debian's newest, or the one on PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).parent if found else None


def programs_or_skip():
    import pytest

    if folder := find_programs():
        return folder
    reason = "PostgreSQL is not installed: apt-get install postgresql, or conda-forge's postgresql"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def _owner():
    """The server refuses to run as root."""
    if os.geteuid():
        return None
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


@contextlib.contextmanager
def postgres(programs):
    """Yields a function that makes an empty database, and returns its URL."""
    owner, numbers = _owner(), itertools.count()
    identity = {"user": owner.pw_uid, "group": owner.pw_gid, "extra_groups": []} if owner else {}
    with tempfile.TemporaryDirectory(prefix="burnish-postgres-") as name, socket.socket() as probe:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if owner:
            for path in (folder, folder / "password"):
                os.chown(path, owner.pw_uid, owner.pw_gid)

        def run(program, *arguments):
            done = subprocess.run(
                [programs / program, *arguments],
                cwd=folder,
                env={"PATH": os.environ["PATH"], "PGPASSWORD": PASSWORD, "LC_ALL": "C"},
                capture_output=True,
                text=True,
                **identity,
            )
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "-D", "data", "-U", "burnish", "-A", "scram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")

        def new_database():
            database = f"run{next(numbers)}"
            run("createdb", "-h", "127.0.0.1", "-p", str(port), "-U", "burnish", database)
            return f"postgresql://burnish:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{database}"

        try:
            yield new_database
        finally:
            run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")
