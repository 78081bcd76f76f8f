"""A throwaway PostgreSQL on loopback, from the machine's binaries. It changes nothing else."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

PASSWORD = "tr0ub4dor-horse"


def find_binaries():
    """The folder in POSTGRES_BIN, else the one on the PATH, else Debian's newest; or None."""
    on_path = shutil.which("initdb")
    folders = [os.environ.get("POSTGRES_BIN"), on_path and Path(on_path).resolve().parent]
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return next((Path(f) for f in folders if f and Path(f, "initdb").exists()), None)


def has_pgvector(binaries):
    if not (binaries / "pg_config").exists():
        return False
    shared = subprocess.check_output([binaries / "pg_config", "--sharedir"], text=True).strip()
    return Path(shared, "extension", "vector.control").exists()


class PostgresServer:
    def __init__(self, *, durable=False):
        self._binaries = find_binaries()
        self._folder = Path(tempfile.mkdtemp(prefix="user-memory-postgres-"))
        self._durable = durable
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self._folder, nobody.pw_uid, nobody.pw_gid)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def __enter__(self):
        self._run("initdb", "-U", "admin", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        self._execute(f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._binaries / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True, **self._account)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync={self._durable}"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def stop(self):
        """As abruptly as a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self._url("admin", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, role, database):
        return f"postgresql://{role}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, *, pgvector=False):
        """The address of an empty database. Only a superuser can add pgvector to one."""
        name, role = f"test_{uuid.uuid4().hex}", "admin" if pgvector else "plain"
        self._execute(f"CREATE DATABASE {name} OWNER {role}")
        return self._url(role, name)
