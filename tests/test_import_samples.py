"""A small file of each format, and what holds for all of them. The other import tests use them."""

import io
import json
import zipfile

import pytest

from tests.support import REPOSITORY, engine_of, files_holding, files_in, texts
from user_memory import InMemoryMemoryStore, create_memory_manager, erase, export_user, import_file

MODES = ["notes", "enhanced_notes", "json_cards", "advanced_json_cards"]
APRIL = "2022-04-10T09:00:00+00:00"
APRIL_SECONDS = 1649581200

pytestmark = pytest.mark.usefixtures("words_only")


def user(mode=None, store=None, name="ana"):
    return create_memory_manager(name, mode, store=store or InMemoryMemoryStore())


def as_bytes(data):
    if isinstance(data, bytes):
        return data
    return (data if isinstance(data, str) else json.dumps(data, indent=1)).encode()


def bring(manager, data, **options):
    return import_file(manager, io.BytesIO(as_bytes(data)), **options)


def exported(manager, format="json"):
    return "".join(export_user(manager, format))


def messages(manager):
    return [message for message in manager.store.messages(manager.user_id) if message.visible]


def said(manager):
    return [(message.role, message.content) for message in messages(manager)]


def added(report):
    return report["memories_added"] + report["archived_added"] + report["messages_added"]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), as_bytes(data), method)
    return file.getvalue()


def node(parent, role, *parts, at=APRIL_SECONDS, kind="text", **more):
    content = {"content_type": kind, "parts": parts}
    message = {"author": {"role": role}, "create_time": at, "content": content, **more}
    return {"parent": parent, "message": message}


def chatgpt(facts, name="c1"):
    nodes = {"n0": {"parent": None, "message": None}}
    nodes |= {f"n{i + 1}": node(f"n{i}", "user", fact) for i, fact in enumerate(facts)}
    return {"id": name, "mapping": nodes, "current_node": f"n{len(facts)}"}


def code_line(uuid, content, kind="user", **more):
    line = {"type": kind, "uuid": uuid, "sessionId": "s1", "timestamp": APRIL}
    return {**line, "message": {"role": kind, "content": content}, **more}


def original_notes(facts, owner="old"):
    times = {"created_at": APRIL, "updated_at": APRIL}
    notes = [
        {"note_id": f"note_{i}", "content": fact, "session_id": "s", **times, "tags": ["about"]}
        for i, fact in enumerate(facts)
    ]
    return {"user_id": owner, "type": "notes", "updated_at": APRIL, "notes": notes}


def original_cards(facts):
    cards = {f"k{i}": {"value": f, "source": "s", "updated_at": APRIL} for i, f in enumerate(facts)}
    return {"user_id": "old", "type": "json_cards", "memory_cards": {"life": {"home": cards}}}


def original_advanced_cards(facts):
    metadata = {"created_at": APRIL, "updated_at": APRIL, "source": "s"}
    cards = {f"k{i}": {"fact": fact, "_metadata": metadata} for i, fact in enumerate(facts)}
    return {"user_id": "old", "type": "advanced_json_cards", "categories": {"life": cards}}


def original_history(facts):
    turn = {"session_id": "s", "assistant_message": "", "timestamp": APRIL}
    turns = [{**turn, "user_message": f, "turn_number": i} for i, f in enumerate(facts, 1)]
    return {"user_id": "old", "updated_at": APRIL, "conversations": turns}


def own_export(facts):
    manager = user()
    bring(manager, original_notes(facts))
    return exported(manager)


def claude(facts):
    base = {"sender": "human", "created_at": APRIL}
    chat = [{**base, "uuid": f"m{i}", "text": fact} for i, fact in enumerate(facts)]
    return [{"uuid": "c1", "chat_messages": chat}]


def codex(facts):
    events = [("event_msg", {"type": "user_message", "message": fact}) for fact in facts]
    rows = [("session_meta", {"id": "r1", "cwd": "/shop"}), *events]
    return lines(*({"timestamp": APRIL, "type": kind, "payload": load} for kind, load in rows))


def telegram(facts):
    base = {
        "type": "message",
        "date": APRIL[:19],
        "date_unixtime": str(APRIL_SECONDS),
        "from": "Bo",
    }
    return {"id": 7, "messages": [{**base, "id": i, "text": f} for i, f in enumerate(facts)]}


def mem0(facts):
    base = {"user_id": "old", "created_at": APRIL, "updated_at": None, "metadata": None}
    return {"results": [{**base, "id": f"m{i}", "memory": f} for i, f in enumerate(facts)]}


# The format that is recognised, whether it has times, and how to write some facts in it.
SAMPLES = {
    "notes file": ("original", True, original_notes),
    "cards file": ("original", True, original_cards),
    "advanced cards file": ("original", True, original_advanced_cards),
    "history file": ("original", True, original_history),
    "export": ("user-memory", True, own_export),
    "mem0": ("mem0", True, mem0),
    "mcp": (
        "mcp-memory",
        False,
        lambda facts: lines({"type": "entity", "name": "Ana", "observations": facts}),
    ),
    "chatgpt": ("chatgpt", True, lambda facts: [chatgpt(facts)]),
    "chatgpt zip": ("chatgpt", True, lambda f: zipped({"conversations.json": [chatgpt(f)]})),
    "claude": ("claude", True, claude),
    "claude zip": ("claude", True, lambda f: zipped({"data/conversations.json": claude(f)})),
    "claude code": (
        "claude-code",
        True,
        lambda facts: lines(*(code_line(f"u{i}", fact) for i, fact in enumerate(facts))),
    ),
    "codex": ("codex", True, codex),
    "cursor": (
        "cursor",
        False,
        lambda facts: lines(*({"role": "user", "message": {"content": f}} for f in facts)),
    ),
    "telegram": ("telegram", True, telegram),
    "openai": ("messages", False, lambda facts: [{"role": "user", "content": f} for f in facts]),
    "json lines": (
        "messages",
        True,
        lambda facts: lines(*({"role": "user", "content": f, "timestamp": APRIL} for f in facts)),
    ),
    "csv": ("csv", True, lambda facts: "note,date\n" + "".join(f"{f},{APRIL}\n" for f in facts)),
    "text": ("text", False, "\n".join),
    "markdown": ("markdown", False, lambda facts: "# Me\n" + "".join(f"- {f}\n" for f in facts)),
}
FACTS = ["Locker word is quillfern", "我每个周末都去游泳", "Has a cat"]


@pytest.fixture(params=SAMPLES)
def sample(request):
    return SAMPLES[request.param][2]


def everything(manager):
    return texts(manager) + [message.content for message in messages(manager)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_goes_into_each_mode_once_and_with_its_times(name, mode):
    format, dated, write = SAMPLES[name]
    manager = user(mode)
    first = bring(manager, write(FACTS[:2]), keep_mode=True)
    assert (first["format"], added(first), first["problems"]) == (format, 2, [])

    before = engine_of(manager).read()
    again = bring(manager, write(FACTS[:2]), keep_mode=True, format=format)
    assert (added(again), again["skipped"]["already imported, or erased"]) == (0, 2)
    assert engine_of(manager).read() == before

    assert added(bring(manager, write(FACTS), keep_mode=True)) == 1
    assert all(fact in text for fact, text in zip(FACTS, everything(manager), strict=True))
    times = {m.said for m in manager.list_memories()} | {m.timestamp for m in messages(manager)}
    assert (times == {APRIL}) == dated


@pytest.mark.parametrize("mode", ["notes", "advanced_json_cards"])
def test_what_was_erased_does_not_come_back(sample, mode, tmp_path):
    manager = create_memory_manager("ana", mode, store_path=tmp_path)
    bring(manager, sample(FACTS[:2]), keep_mode=True)
    erase(manager, containing="quillfern")
    assert added(bring(manager, sample(FACTS), keep_mode=True)) == 1
    assert len(everything(manager)) == 2
    assert files_holding(tmp_path, "quillfern") == []


def test_a_dry_run_reports_the_same_and_creates_nothing(sample, tmp_path):
    manager = create_memory_manager("ana", store_path=tmp_path / "store")
    rehearsed = bring(manager, sample(FACTS), dry_run=True)
    assert not files_in(tmp_path) and not (tmp_path / "store").exists()
    assert rehearsed == bring(manager, sample(FACTS)) | {"dry_run": True}


@pytest.mark.parametrize("name", [name for name in SAMPLES if "zip" not in name])
def test_a_file_saved_on_windows_reads_the_same(name):
    data = as_bytes(SAMPLES[name][2](FACTS))
    manager = user()
    bring(manager, data, keep_mode=True)
    report = bring(manager, b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n"), keep_mode=True)
    assert (added(report), report["skipped"]["already imported, or erased"]) == (0, 3)


def test_the_samples_in_the_repository_are_searchable_at_once(cli):
    assert "12 memories" in cli("import", REPOSITORY / "data/notes.csv").stdout
    done = cli("import", REPOSITORY / "data/chat.jsonl")
    assert (done.stdout, done.stderr) == ("Added 0 memories and 9 messages (messages).\n", "")
    hit = cli.json("query", "guesthouse", "--in", "history")["results"][0]
    assert (hit["id"], hit["timestamp"]) == ("m3", "2025-05-04T18:03:30+01:00")
