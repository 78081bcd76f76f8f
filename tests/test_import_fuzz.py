"""Seeded damage to every format, and the JSON reader against the standard one."""

import io
import json
import random
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import engine_of
from tests.test_export import lived_in
from tests.test_import_samples import FACTS, MODES, SAMPLES, as_bytes, bring, exported, user
from user_memory import JSONMemoryStore
from user_memory.core.errors import TransferError, UserMemoryError
from user_memory.export import EXPORTS
from user_memory.imports import json_stream

pytestmark = pytest.mark.usefixtures("words_only")

ROUNDS = 20
ODD_VALUES = [None, True, -1, 10**30, 1e308, float("nan"), "", " ", "x", "\ud800", "\0", "a.b"]
ODD_VALUES += ["0001-01-01", "9999-12-31T23:59:59-23:00", "n1", [], [[]], ["x"], {}, {"a": {}}]
ODD_BYTES = [bytes([byte]) for byte in b'"{}[],;:\\\n\r\0\xff-#0 ']


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def with_odd_value(data, chance):
    try:
        values = [json.loads(data)]
    except ValueError:
        values = [json.loads(line) for line in data.splitlines()]
    holder, key = chance.choice(list(places(values)))
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = chance.choice(ODD_VALUES)
    return "\n".join(map(json.dumps, values))


def with_odd_bytes(data, chance):
    start = chance.randrange(len(data))
    return data[:start] + chance.choice(ODD_BYTES) + data[start + chance.choice([0, 1, 1, 40]) :]


def survives(data, mode, folder):
    """A result or one of our errors, and afterwards a store that another process can read."""
    with suppress(UserMemoryError):
        bring(user(mode, JSONMemoryStore(folder)), data)
    manager = user(store=JSONMemoryStore(folder))
    assert not engine_of(manager).read().unreadable
    for format in EXPORTS:
        exported(manager, format).encode()
    manager.get_context_string(as_of="2030-01-01")
    manager.list_changes(), manager.list_archived(), manager.list_reviews()


@pytest.mark.parametrize("name", [*SAMPLES, *MODES])
def test_a_damaged_file_gives_a_result_or_our_error(name, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    chance = random.Random(name)
    data = as_bytes(exported(lived_in(name)) if name in MODES else SAMPLES[name][2](FACTS))
    for number in range(ROUNDS):
        damage = with_odd_value if data[:1] in b"[{" and number % 4 else with_odd_bytes
        survives(damage(data, chance), chance.choice(MODES), tmp_path / str(number))


@pytest.mark.parametrize("format", ["text", "markdown", None])
@pytest.mark.parametrize("unit", [" ", "- ", "'", '"', ",", "\t", "[", "*", "`"])
def test_a_long_run_of_one_thing_is_kept_whole(unit, format):
    manager, text = user(), f"x{unit * 20_000}x"
    bring(manager, f"- a\n- {text}\n", format=format)
    assert [memory.content for memory in manager.list_memories()] == ["a", text]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


def streamed(text, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK", chunk)
        return list(json_stream.json_records(io.StringIO(text)))


@settings(derandomize=True, deadline=None, max_examples=75, database=None)
@given(st.lists(JSON, max_size=5), JSON, st.integers(1, 40), st.booleans(), st.data())
def test_the_stream_agrees_with_json_loads_wherever_a_chunk_ends(items, other, chunk, pretty, data):
    style = {"indent": 1, "ensure_ascii": False} if pretty else {"separators": (",", ":")}
    text = json.dumps(items, **style)
    assert [record.value for record in streamed(text, chunk)] == json.loads(text)

    text = json.dumps({"before": other, "results": items, "after": other}, **style)
    *records, end = streamed(text, chunk)
    assert {**end.envelope, "results": [record.value for record in records]} == json.loads(text)
    with pytest.raises(TransferError, match="broken at line"):
        streamed(text[: data.draw(st.integers(1, len(text) - 1))], chunk)
