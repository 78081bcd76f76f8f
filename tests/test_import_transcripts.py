"""Coding agents' transcripts, and whole folders of them."""

import io
import json
import re

import pytest
import zstandard

from tests.support import files_holding
from tests.test_import_samples import (
    APRIL,
    added,
    as_bytes,
    bring,
    code_line,
    lines,
    messages,
    said,
    user,
)
from user_memory import InMemoryMemoryStore, JSONMemoryStore, MemoryClient, import_file
from user_memory.core.errors import LimitError, TransferError
from user_memory.core.records import digest

pytestmark = pytest.mark.usefixtures("words_only")


@pytest.fixture
def ana():
    return user()


def repository(folder):
    (folder / ".git").mkdir(parents=True)
    url = f"git@git.example:ana/{folder.name}.git"
    (folder / ".git/config").write_text(f'[remote "origin"]\n\turl = {url}\n')
    return folder


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


def queued(uuid, prompt, **more):
    attachment = {"type": "queued_command", "prompt": prompt, **more}
    return {"type": "attachment", "uuid": uuid, "sessionId": "s1", "attachment": attachment}


def test_claude_code_tells_the_users_words_from_everyone_elses(ana):
    command = "<command-name>/fix</command-name>\n<command-args>we use uv</command-args>"
    transcript = lines(
        code_line("a", '<teammate-message teammate_id="bo">I live in Oslo</teammate-message>'),
        code_line("b", "I am a peer", origin={"kind": "peer"}),
        code_line("c", "I typed this", origin={"kind": "human"}),
        code_line("d", "API Error: 529", "assistant", isApiErrorMessage=True),
        queued("e", [{"type": "text", "text": "Also the docs"}], commandMode="prompt"),
        queued("f", "Task done", commandMode="task-notification"),
        queued("g", "From a peer", origin={"kind": "peer"}),
        queued("h", "A hook's text", type="hook_additional_context"),
        code_line("i", command),
        code_line("j", "<command-name>/clear</command-name><command-args></command-args>"),
        code_line("k", "[Request interrupted by user for tool use]"),
        code_line("l", "Why <bash-input>? <system-reminder>I am Per</system-reminder>"),
    )
    assert bring(ana, transcript)["problems"] == []
    expected = ["I typed this", "Also the docs", "we use uv", "Why <bash-input>?"]
    assert said(ana) == [("user", text) for text in expected]


def test_messages_go_into_the_project_of_their_folder(ana, tmp_path, monkeypatch):
    web, api = repository(tmp_path / "web"), repository(tmp_path / "api")
    monkeypatch.chdir(api)
    folders = [web, web / "gone/src", None, api, "C:\\Users\\ana\\shop"]
    bring(ana, lines(*(code_line(n, "Hi", cwd=f and str(f)) for n, f in enumerate(folders, 1))))
    *projects, foreign = [message.project for message in messages(ana)]
    assert projects == ["git.example/ana/web"] * 3 + ["git.example/ana/api"]
    assert foreign.startswith("shop-")


def test_a_step_into_a_subfolder_is_no_other_project(ana, tmp_path):
    folders = (tmp_path / "plain", tmp_path / "plain/src")
    bring(ana, lines(*(code_line(f.name, "Hi", cwd=str(f)) for f in folders)))
    assert len({message.project for message in messages(ana)}) == 1


def test_the_callers_project_comes_before_the_folders(tmp_path):
    cwd = str(repository(tmp_path / "web"))
    client = MemoryClient(tmp_path / "store")
    file = write(tmp_path / "t.jsonl", lines(code_line("a", "Hi", cwd=cwd)))
    client.user("ana", project="mine").import_file(file)
    client.user("bo", agent="coder").import_file(file)
    scopes = [(m.project, m.agent) for name in ("ana", "bo") for m in client.user(name).messages()]
    assert scopes == [("mine", None), ("git.example/ana/web", "coder")]


@pytest.mark.parametrize("sessions", [1, 20])
def test_a_grown_transcript_adds_what_is_new_and_nothing_erased(store, tmp_path, sessions):
    def transcript(*texts):
        rows = (code_line(f"{t}{n}", t, sessionId=f"s{n}") for n in range(sessions) for t in texts)
        return write(tmp_path / "t.jsonl", lines(*rows))

    ana = MemoryClient(store).user("ana")
    ana.import_file(transcript("One", "quillfern"))
    ana.erase(containing="quillfern")
    assert ana.import_file(transcript("One", "quillfern", "Two")).messages_added == sessions
    assert {message.content for message in ana.messages()} == {"One", "Two"}


def test_a_transcript_is_imported_without_reading_the_whole_history(tmp_path):
    class Searched(JSONMemoryStore):
        def messages(self, user_id, after=0):
            raise AssertionError("the whole history was read")

    ana = user(store=Searched(tmp_path))
    bring(ana, lines(code_line("a", "One")))
    assert added(bring(ana, lines(code_line("a", "One"), code_line("b", "Two")))) == 1


def test_a_transcript_with_no_conversation_yet_is_no_error(ana):
    assert added(bring(ana, lines(code_line("a", "x", isMeta=True)), format="claude-code")) == 0


def codex_line(kind, **payload):
    return {"timestamp": APRIL, "type": kind, "payload": payload}


def older_event(role, text):
    kind = {"user": "user_message", "assistant": "agent_message"}[role]
    return [codex_line("event_msg", type=kind, message=text)]


def newer_event(role, text):
    kind, part = {"user": ("UserMessage", "text"), "assistant": ("AgentMessage", "Text")}[role]
    item = {"type": kind, "id": "item-1", "content": [{"type": part, "text": text}]}
    return [codex_line("event_msg", type="item_completed", item=item)]


def both_events(role, text):
    return newer_event(role, text) + older_event(role, text)


def rollout(event, turns, **session):
    def item(role, text):
        content = [{"type": "input_text", "text": text}]
        return codex_line("response_item", type="message", role=role, content=content)

    rows = [codex_line("session_meta", id="r1", **session), item("developer", "Be careful")]
    rows.append(item("user", "# AGENTS.md instructions\n\nI am the repository"))
    rows.append(item("user", "<environment_context>bash</environment_context>"))
    for role, text in turns:
        rows += [item(role, text), *event(role, text)]
        rows.append(codex_line("event_msg", type="agent_reasoning", text="Hm"))
    return lines(*rows)


TURNS = [("user", "Yes"), ("assistant", "Done"), ("user", "Yes")]


@pytest.mark.parametrize("event", [older_event, newer_event, both_events])
def test_codex_gives_each_message_once_in_whichever_layout(ana, tmp_path, event):
    cwd = str(repository(tmp_path / "web"))
    report = bring(ana, rollout(event, TURNS, cwd=cwd))
    assert (report["format"], report["problems"], said(ana)) == ("codex", [], TURNS)
    places = {(m.session_id, m.project, m.timestamp) for m in messages(ana)}
    assert places == {("r1", "git.example/ana/web", APRIL)}
    assert added(bring(ana, rollout(newer_event, [*TURNS, ("user", "More")]))) == 1


def test_codex_leaves_out_the_editors_context_and_subagents(ana):
    prompt = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nGo"
    bring(ana, rollout(newer_event, [("user", prompt)]))
    bring(ana, rollout(newer_event, TURNS, source={"subagent": "review"}))
    assert said(ana) == [("user", "Go")]


def test_a_compressed_transcript_is_read_within_limits(ana):
    packed = zstandard.compress(rollout(newer_event, TURNS).encode())
    with pytest.raises(TransferError, match="cannot be unpacked"):
        bring(ana, packed[:-5])
    with pytest.raises(LimitError, match="expands to"):
        bring(ana, zstandard.compress(b" " * (65 << 20)))
    assert added(bring(ana, packed)) == 3


def test_cursor_takes_session_and_project_from_the_path(ana, tmp_path):
    def line(role, text):
        return {"role": role, "message": {"content": [{"type": "text", "text": text}]}}

    slug = re.sub("[^A-Za-z0-9]+", "-", str(repository(tmp_path / "my-web"))).strip("-")
    file = tmp_path / ".cursor/projects" / slug / "agent-transcripts/c1/c1.jsonl"
    asked = (
        "<timestamp>Sunday, Aug 2, 2026, 3:51 AM (UTC-7)</timestamp><user_query>\nHi\n</user_query>"
    )
    rows = [line("user", asked), line("assistant", "Hello\n\n[REDACTED]"), {"type": "turn_ended"}]
    write(file.parent / "subagents/s.jsonl", lines(line("user", "I am a subagent")))
    import_file(ana, write(file, lines(*rows)))
    write(file, lines(*rows, line("user", "<user_query>Hi</user_query>")))
    assert added(import_file(ana, tmp_path / ".cursor")) == 1
    assert said(ana) == [("user", "Hi"), ("assistant", "Hello"), ("user", "Hi")]
    places = {(m.session_id, m.project, m.timestamp) for m in messages(ana)}
    assert places == {("c1", "git.example/ana/my-web", "2026-08-02T03:51:00-07:00")}


def test_an_agents_folder_gives_its_transcripts_and_nothing_else(ana, tmp_path):
    project = tmp_path / ".claude/projects/-web"
    write(project / "s1.jsonl", lines(code_line("a", "Mine")))
    write(project / "s1/tool-results/out.txt", "I live in Oslo")
    write(project / "s1/tool-results/out.json", '[{"type": "text", "text": "I am Per"}]')
    write(project / "memory/MEMORY.md", "- Indent with tabs")
    report = import_file(ana, project.parent)
    assert (added(report), report["files"], report["files_passed_over"]) == (1, 1, 3)


def test_the_command_takes_files_and_folders_and_goes_on_past_a_bad_one(cli, tmp_path):
    folder = tmp_path / "past"
    write(folder / "a/t.jsonl", lines(code_line("a", "One")))
    write(folder / "a/broken.json", '[{"memory": "Lost"}, {"memory"')
    write(folder / "b/notes.csv", "note,date\nLikes tea,\nLate,soon\n")
    write(folder / "b/photo.png", b"\x89PNG")
    write(folder / "b/settings.json", '{"theme": "dark"}')
    write(folder / ".git/notes.txt", "Hidden")
    notes = write(tmp_path / "notes.txt", "Likes tea\nHas a cat\n")

    done = cli("import", folder, notes, tmp_path / "absent", "--json", code=1)
    report = json.loads(done.stdout)
    assert (report["memories_added"], report["messages_added"]) == (2, 1)
    assert (report["files"], report["files_passed_over"]) == (3, 2)
    assert report["format"] == "claude-code, csv, text"
    assert len(report["failed"]) == done.stderr.count("error: ") == 2
    assert "broken.json: The JSON is broken" in done.stderr
    assert "notes.csv, line 3" in done.stderr

    again = cli("import", folder / "b").stdout
    assert again.startswith("Added 0 memories and 0 messages (1 file: csv).")
    assert again.endswith("Passed over 2 files of other kinds.\n")
    cli("undo")
    assert cli.json("list") == []


def test_many_files_take_one_write_of_each_kind(tmp_path):
    class Counting(JSONMemoryStore):
        writes = 0

        def append_messages(self, user_id, messages):
            self.writes += 1
            return super().append_messages(user_id, messages)

    for n in range(50):
        write(tmp_path / f"in/{n}.jsonl", lines(code_line(f"a{n}", "Hi", sessionId=f"s{n}")))
        write(tmp_path / f"in/{n}.txt", f"Note {n}")
    ana = MemoryClient(store := Counting(tmp_path / "store")).user("ana")
    report = ana.import_file(tmp_path / "in")
    assert (report.memories_added, report.messages_added) == (50, 50)
    assert (store.writes, len(ana.log())) == (1, 1)


def test_the_users_of_several_files_are_not_mixed_unasked(ana, tmp_path):
    for name in ("bo", "cy"):
        write(tmp_path / f"{name}.json", json.dumps([{"memory": f"Is {name}", "user_id": name}]))
    with pytest.raises(TransferError, match="bo, cy"):
        import_file(ana, tmp_path)
    import_file(ana, tmp_path, source_user="cy")
    assert [memory.content for memory in ana.list_memories()] == ["Is cy"]


# What is kept out, and what is kept once


@pytest.fixture
def ada(tmp_path):
    return MemoryClient(tmp_path / "store").user("ada")


def take(memory, data, **options):
    return memory.import_file(io.BytesIO(as_bytes(data)), **options)


def held(memory):
    return [message.content for message in memory.messages()]


def test_a_transcript_that_ends_inside_a_character_loses_only_that_line(ada):
    rows = (json.dumps(code_line(text, text), ensure_ascii=False) for text in ("Één", "二", "三"))
    whole = "\n".join(rows).encode()
    report = take(ada, whole[: whole.rindex("三".encode()) + 1])
    assert (held(ada), report.problems[0][:7]) == (["Één", "二"], "line 3:")
    assert take(ada, whole).messages_added == 1


def test_scripted_runs_and_plans_are_imported_and_not_learned_from(ada):
    plan = "Implement the following plan:\n\nRemember that we deploy on Fridays."
    scripted = code_line("a", "Remember that I keep bees.", entrypoint="sdk-cli")
    with_field = code_line("c", "Remember that I keep hens.", planContent="x")
    typed = code_line("d", "Remember that I keep goats.", entrypoint="cli")
    take(ada, lines(scripted, code_line("b", plan), with_field, typed))
    take(ada, rollout(newer_event, [("user", "Remember that I keep owls.")], source="exec"))
    ada.learn()
    assert len(held(ada)) == 5
    assert ["goats" in memory.content for memory in ada.list()] == [True]


SECRET = "Use the key sk-ant-a1b2c3d4e5f6g7h8 for it"


@pytest.mark.parametrize(
    "transcript",
    [
        lines(code_line("a", SECRET)),
        rollout(newer_event, [("assistant", SECRET)]),
        lines({"role": "user", "message": {"content": SECRET}}),
    ],
    ids=["claude-code", "codex", "cursor"],
)
def test_keys_are_masked_and_what_was_stored_unmasked_is_not_doubled(transcript, ada, tmp_path):
    assert [added(take(ada, transcript)) for _ in range(2)] == [1, 0]
    assert "for it" in held(ada)[0]
    assert files_holding(tmp_path, "a1b2c3d4") == []

    (masked,) = ada.messages()
    earlier = MemoryClient(tmp_path / "earlier").user("ada")
    earlier.record(SECRET, role=masked.role, session=masked.session_id, id=masked.id)
    assert added(take(earlier, transcript)) == 0
    earlier.erase(containing="for it")
    assert added(take(earlier, transcript)) == 0


def claude_fork(session, *texts):
    return lines(*(code_line(f"id-{text}", text, sessionId=session) for text in texts))


def codex_fork(session, *texts):
    descriptions = [codex_line("session_meta", id=name) for name in dict.fromkeys((session, "s1"))]
    return lines(*descriptions, *(row for text in texts for row in newer_event("user", text)))


@pytest.mark.parametrize("write", [claude_fork, codex_fork])
@pytest.mark.parametrize("erased", [{"containing": "quillfern"}, {"session": "s1"}, None])
def test_a_fork_stores_nothing_twice_and_brings_nothing_erased_back(store, write, erased):
    ada = MemoryClient(store).user("ada")
    take(ada, write("s1", "quillfern", "One", "Two"))
    ada.erase(**erased or {"everything": True})
    before = held(ada)
    assert take(ada, write("s2", "quillfern", "One", "Two", "Three")).messages_added == 1
    assert held(ada) == [*before, "Three"]


@pytest.mark.parametrize("write", [claude_fork, codex_fork])
def test_a_fork_may_come_in_before_its_original(ada, write):
    take(ada, write("s2", "One", "Two"))
    take(ada, write("s1", "One", "Other"))
    assert held(ada) == ["One", "Two", "Other"]


def test_codex_takes_the_request_alone_and_knows_what_was_stored_with_the_selection(ada):
    prompt = "# Context from my IDE setup:\n\n## Active selection:\nI am Per\n\n## My request:\nGo"
    transcript = rollout(newer_event, [("user", prompt)])
    take(ada, transcript)
    assert held(ada) == ["Go"]

    earlier = MemoryClient(InMemoryMemoryStore()).user("ada")
    earlier.record(prompt, session="r1", id=digest(digest("r1", "user", prompt), 1))
    assert added(take(earlier, transcript)) == 0


def test_projects_where_capture_is_off_are_left_out(ada, cli, tmp_path):
    web, api = repository(tmp_path / "web"), repository(tmp_path / "api")
    folders = {"top": web, "below": web / "src", "nested": repository(web / "lib"), "other": api}
    for name, folder in folders.items():
        line = code_line(name, name, sessionId=name, cwd=str(folder))
        write(tmp_path / f".claude/projects/{name}/s.jsonl", lines(line))
    cli("capture", "off", cwd=web)
    report = ada.import_file(tmp_path / ".claude/projects")
    assert held(ada) == ["other"]
    assert report.skipped == {"messages of projects where capture is off": 3}


def test_what_the_user_asked_not_to_save_is_left_out(ada):
    texts = ["Don't remember this, but I have asthma", "Fix it <private>for Ilse</private>"]
    transcript = lines(*(code_line(f"m{n}", text) for n, text in enumerate(texts)))
    assert [added(take(ada, transcript)) for _ in range(2)] == [1, 0]
    assert held(ada) == ["Fix it"]


def test_a_reply_of_claude_code_notes_the_work_since_the_reply_before(ada):
    def line(uuid, kind, *blocks):
        return code_line(uuid, list(blocks), kind, cwd="/shop", gitBranch="fix-cart")

    def call(name, tool, **given):
        return line(
            name, "assistant", {"type": "tool_use", "id": name, "name": tool, "input": given}
        )

    def result(name, text, failed=False):
        block = {"type": "tool_result", "tool_use_id": name, "content": text, "is_error": failed}
        return line(f"{name}-result", "user", block)

    take(
        ada,
        lines(
            call("a", "Edit", file_path="/shop/src/cart.py"),
            call("b", "Write", file_path="/shop/refused.py"),
            result("b", "Denied", failed=True),
            call("c", "Read", file_path="/shop/read.py"),
            call("d", "Bash", command="git commit -F message.txt"),
            result("d", "[fix-cart 1a2b3c4] Fix the total\n 1 file changed"),
            call("e", "Bash", command="git commit -q -m \"$(cat <<'EOF'\nAdd a test\n\nEOF)\""),
            {"type": "pr-link", "sessionId": "s1", "prUrl": "https://git.example/pull/7"},
            line("f", "assistant", {"type": "text", "text": "Fixed."}),
            line("g", "assistant", {"type": "text", "text": "Anything else?"}),
        ),
    )
    assert [message.metadata["work"] for message in ada.messages()] == [
        {
            "branch": "fix-cart",
            "files": ["src/cart.py"],
            "commits": ["Fix the total", "Add a test"],
            "pull_requests": ["https://git.example/pull/7"],
        },
        {"branch": "fix-cart"},
    ]


def test_a_reply_of_codex_notes_its_patches_and_commits(ada):
    patch = "*** Begin Patch\n*** Update File: /shop/cart.py\n@@\n*** Add File: new.py\n"
    commit = json.dumps({"cmd": "git commit -am 'Fix the total'"})
    take(
        ada,
        lines(
            codex_line("session_meta", id="r1", cwd="/shop", git={"branch": "main"}),
            codex_line("response_item", type="custom_tool_call", call_id="a", input=patch),
            codex_line("response_item", type="function_call", call_id="b", arguments=commit),
            *newer_event("assistant", "Fixed."),
        ),
    )
    work = {"branch": "main", "files": ["cart.py", "new.py"], "commits": ["Fix the total"]}
    assert ada.messages()[0].metadata == {"work": work}
