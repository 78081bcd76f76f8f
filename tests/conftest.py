import gc
import os
import shutil
from pathlib import Path

import pytest

from tests.postgres_server import PostgresServer, find_binaries, find_program, has_pgvector
from tests.redis_server import RedisServer
from tests.support import Cli
from user_memory import Config, InMemoryMemoryStore, JSONMemoryStore
from user_memory.core.settings import SETTINGS

# The model stays where it is, though each test gets a home of its own.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))
# Hundreds of tests start the command, which would otherwise compile the package each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads would spin on another worker's core.

_HOSTS_HOMES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME")
_BINARIES = find_binaries()
_MISSING = {"postgres", "pgvector"} if not _BINARIES else set()
_MISSING |= {"pgvector"} if _BINARIES and not has_pgvector(_BINARIES) else set()
_MISSING |= set() if _BINARIES and find_program("pgbouncer") else {"pgbouncer"}
_MISSING |= set() if find_program("redis-server") else {"redis"}
_MISSING |= set() if shutil.which("node") else {"node"}
_CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
_MISSING |= set() if _CHROMIUM else {"chromium"}


def pytest_configure(config):
    if _MISSING and os.environ.get("CI"):
        raise pytest.UsageError(f"CI must run every test, and lacks {', '.join(_MISSING)}.")


def pytest_collection_modifyitems(config, items):
    def needs(item):
        parameters = getattr(item, "callspec", None)
        store = parameters and parameters.params.get("store")
        return {*item.fixturenames, store}

    left_out = [item for item in items if needs(item) & _MISSING]
    items[:] = [item for item in items if item not in left_out]
    config.hook.pytest_deselected(items=left_out)


def pytest_terminal_summary(terminalreporter):
    if _MISSING:
        terminalreporter.write_line(
            f"Left out: the tests that need {' or '.join(sorted(_MISSING))}. Install them "
            "(apt, brew or conda), and set POSTGRES_BIN if their programs are not on the PATH."
        )


def pytest_sessionfinish(session):
    # pytest collects garbage several times at its end. With the models' libraries loaded that takes
    # so long that xdist interrupts the worker, which then prints a traceback.
    gc.collect()
    gc.freeze()
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees the settings or the data of the person who runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in (*SETTINGS, "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", *_HOSTS_HOMES):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    yield home
    monkeypatch.undo()
    for name in SETTINGS.keys() & vars(Config).keys():
        delattr(Config, name)


@pytest.fixture
def words_only(monkeypatch):
    """For tests that are not about meaning: it saves loading the model."""
    monkeypatch.setenv("EMBEDDING_MODEL", "none")


@pytest.fixture
def node():
    return shutil.which("node")


@pytest.fixture(scope="session")
def chromium():
    return _CHROMIUM


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path / "store")


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def pgvector(postgres):
    return postgres.new_database(pgvector=True)


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    """Turns a database's address into one that has only two server sessions for all clients."""
    with postgres.behind_pgbouncer(sessions=2) as pooled:
        yield pooled


@pytest.fixture(scope="session")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(params=["files", "memory", "postgres", "pgvector", "redis"])
def store(request, tmp_path):
    """Each kind of store in turn."""
    if request.param == "files":
        yield JSONMemoryStore(tmp_path / "store")
    elif request.param == "memory":
        yield InMemoryMemoryStore()
    elif request.param == "redis":
        from user_memory import RedisMemoryStore

        yield (opened := RedisMemoryStore(request.getfixturevalue("redis").new_database()))
        opened.close()
    else:
        from user_memory import PostgresMemoryStore

        with_vectors = request.param == "pgvector"
        url = request.getfixturevalue("postgres").new_database(pgvector=with_vectors)
        yield (opened := PostgresMemoryStore(url))
        assert opened.database.has_vectors == with_vectors
        opened.close()
