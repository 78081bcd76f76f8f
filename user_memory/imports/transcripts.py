"""Readers for the transcripts of coding agents: Claude Code, Codex and Cursor.

A transcript mixes a conversation with its host's own records, and it grows between imports.
People paste keys and passwords into their prompts, so those are masked here.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from user_memory.core.errors import InvalidInputError
from user_memory.core.records import Json, digest
from user_memory.core.scope import in_repository, local_name, project_scope
from user_memory.imports.items import (
    Item,
    JSONFormat,
    Provenance,
    Skip,
    clean,
    first_of,
    label,
    message,
    stamp,
    text_of,
)
from user_memory.imports.json_stream import Record
from user_memory.language.secrets import redacted

_NOT_CONVERSATION = Skip("records that are not part of the conversation")
# Programs that wrap an agent, such as Conductor, put their own instructions before a prompt.
_WRAPPER_TAGS = "system_instruction"
_COMMITS = re.compile(r"\bgit\b[^\n|;&]{0,200}\bcommit\b")
# The first line of the message in `-m "…"`, or in `-m "$(cat <<'EOF' …`.
_COMMIT_SUBJECT = re.compile(r"""\s-a?q?m\s*(["'])(?:\$\(cat <<.*\n\s*)?(.+?)(?:\1|$)""", re.M)
_COMMIT_REPORT = re.compile(r"^\[[^\]\n]{1,200} [0-9a-f]{7,40}\] (.+)", re.MULTILINE)
_MOST_NAMED = 50


class _Work:
    """What an agent has done since its last reply. A recap is made of this, and of no output."""

    def __init__(self) -> None:
        self.branch: str | None = None
        self._by_call: dict[str, tuple[str, list[str]]] = {}

    def add(self, call: Any, kind: str, names: list[str]) -> None:
        """Note the "files", "commits" or "pull_requests" that a call of a tool is to make."""
        self._by_call[str(call or len(self._by_call))] = kind, names

    def add_command(self, call: Any, command: str) -> None:
        """Note the commit that a shell command makes, if it makes one."""
        if commit := _COMMITS.search(command):
            subject = _COMMIT_SUBJECT.search(command, commit.end())
            self.add(call, "commits", [subject[2]] if subject else [])

    def add_result(self, call: Any, output: Any, *, failed: bool) -> None:
        """Forget a call that failed. Of a commit, prefer the subject that git itself reports."""
        kind, _ = self._by_call.get(str(call), ("", []))
        if kind == "commits" and (reported := _COMMIT_REPORT.findall(text_of(output))):
            self.add(call, kind, reported)
        elif failed:
            self._by_call.pop(str(call), None)

    def take(self) -> Json:
        """Return the work as a reply's metadata holds it, and start afresh."""
        work: Json = {"branch": self.branch} if self.branch else {}
        for kind, names in self._by_call.values():
            if names:
                masked = (redacted(clean(name)[:500]) for name in names)
                work[kind] = [*dict.fromkeys((*work.get(kind, ()), *masked))][:_MOST_NAMED]
        self._by_call.clear()
        return work


class Transcript(JSONFormat):
    """The base of the readers of transcripts."""

    def __init__(self, path: str = "", *, local: bool = True) -> None:
        super().__init__(path, local=local)
        self._folder: str | None = None
        self._project: str | None = None
        self._first_folder: Path | None = None
        self._projects: dict[str, str | None] = {}  # by folder
        self._work = _Work()

    def _work_in(self, cwd: Any) -> None:
        """Put the messages from here on into the project of that folder, if one is given."""
        if cwd and isinstance(cwd, str):
            self._folder = clean(cwd)
            if self._folder not in self._projects:
                self._projects[self._folder] = self._project_of(self._folder)
            self._project = self._projects[self._folder]

    def _project_of(self, cwd: str) -> str | None:
        folder = absolute_folder(cwd)
        first = self._first_folder = self._first_folder or folder
        if not self.local:
            return local_name(first if folder.is_relative_to(first) else folder)
        if not in_repository(folder) and folder.is_relative_to(first):
            return project_scope(first).project  # The agent has only stepped into a subfolder.
        return project_scope(folder).project

    def _relative(self, file: str) -> str:
        """Return a file's path from the present folder, if the file is inside it."""
        path = PurePosixPath(file.replace("\\", "/"))
        folder = (self._folder or "").replace("\\", "/")
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)

    def _message(
        self,
        role: str,
        text: str,
        session: Any,
        message_id: Any,
        at: Any,
        *,
        learn: bool = True,
        former: tuple[tuple[str, str], ...] = (),
    ) -> Iterator[Item]:
        """Yield a masked message. Without `learn`, it can be searched but is not learned from."""
        masked = redacted(text)
        if masked != text:
            former = (*former, (str(message_id), text))
        yield Provenance(project=self._project, folder=self._folder, former=former, forkable=True)
        metadata: Json = {"long_term": False} if text and not learn else {}
        if text and role == "assistant":
            metadata["work"] = self._work.take()
        yield message(role, masked, session, message_id, at, metadata=metadata)


def absolute_folder(cwd: str) -> Path:
    """Return a transcript's folder as a path that is never relative to the folder we run in."""
    return Path("/", cwd.replace("\\", "/"))


def _without_tags(text: str, names: str) -> str:
    """Remove the elements whose names match a pattern.

    A tag that is never closed stays, since it was the user who typed it.
    """
    opening = re.compile(rf"<({names})(?:\s[^<>]*)?>")
    kept, unclosed, position = [], set(), 0
    for tag in opening.finditer(text):
        if tag.start() < position or tag[1] in unclosed:
            continue
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            unclosed.add(tag[1])
            if len(unclosed) > 100:  # Each of them costs a search to the end of the text.
                break
        else:
            kept.append(text[position : tag.start()])
            position = end + len(closing)
    return "".join((*kept, text[position:])).strip()


def _inside_tag(text: str, name: str) -> str | None:
    """Return what the element of that name holds, or None if the text has no such element."""
    _, opening, rest = text.partition(f"<{name}>")
    inner, closing, _ = rest.rpartition(f"</{name}>")
    return inner.strip() if opening and closing else None


# Claude Code

_ASIDE_FLAGS = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
_CLAUDE_TAGS = (
    r"system-reminder|(?:local-)?command-(?!args)[\w-]+|bash-[\w-]+|ide_\w+|[\w-]+-hook"
    r"|task-notification|(?:teammate|agent|cross-session)-message"
)
_INTERRUPTION = re.compile(r"\[Request interrupted by user[^\]\n]*\]")
_PLAN_OPENING = "Implement the following plan:"
_EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")


class ClaudeCode(Transcript):
    """Reads Claude Code's transcripts, with a line for each message, tool result and event."""

    name = "claude-code"

    def recognises(self, value: Json, envelope: Json) -> bool:
        return "type" in value and bool({"sessionId", "leafUuid", "snapshot"} & value.keys())

    def read(self, record: Record) -> Iterator[Item]:
        line = record.value
        role = line["type"]
        if _is_aside(line):
            yield _NOT_CONVERSATION
            return
        if role in ("user", "assistant"):
            content = line["message"]["content"]
        elif role == "attachment" and _is_queued_prompt(line["attachment"]):
            role, content = "user", line["attachment"]["prompt"]
        else:
            if role == "pr-link" and line.get("prUrl"):
                self._work.add(None, "pull_requests", [str(line["prUrl"])])
            yield _NOT_CONVERSATION
            return
        self._work_in(line.get("cwd"))
        if line.get("gitBranch") not in (None, "", "HEAD"):
            self._work.branch = label(line["gitBranch"])
        former_text = _typed_words(text_of(content))
        text = _without_tags(former_text, _WRAPPER_TAGS)
        message_id = line.get("uuid") or digest(line)
        # A script writes the prompts of `claude -p`, and the model wrote a plan that is sent back.
        is_scripted = line.get("entrypoint") == "sdk-cli"
        is_plan = bool(line.get("planContent")) or text.startswith(_PLAN_OPENING)
        yield from self._message(
            role,
            text,
            line.get("sessionId"),
            message_id,
            line.get("timestamp"),
            learn=not (is_scripted or is_plan),
            former=((str(message_id), former_text),) if text != former_text else (),
        )
        for block in content if isinstance(content, list) else ():
            if isinstance(block, dict):
                self._note_work(block)

    def _note_work(self, block: Json) -> None:
        given = block.get("input") or {}
        if block.get("type") == "tool_result":
            call, failed = block.get("tool_use_id"), bool(block.get("is_error"))
            self._work.add_result(call, block.get("content"), failed=failed)
        elif block.get("name") == "Bash":
            self._work.add_command(block.get("id"), str(given.get("command")))
        elif block.get("name") in _EDITING_TOOLS:
            file = given.get("file_path") or given.get("notebook_path")
            self._work.add(block.get("id"), "files", [self._relative(file)] if file else [])


def _is_aside(entry: Json) -> bool:
    """Tell whether the host, or another agent, wrote a line or an attachment."""
    origin = entry.get("origin")
    author = origin.get("kind") if isinstance(origin, dict) else origin
    return author not in (None, "human") or any(map(entry.get, _ASIDE_FLAGS))


def _is_queued_prompt(attachment: Json) -> bool:
    """Tell whether an attachment is a prompt that the user typed while the agent was at work."""
    is_prompt = attachment.get("commandMode") in (None, "prompt")
    return attachment.get("type") == "queued_command" and is_prompt and not _is_aside(attachment)


def _typed_words(text: str) -> str:
    text = _without_tags(text, _CLAUDE_TAGS)
    arguments = _inside_tag(text, "command-args")
    if arguments is not None:
        return f"{_without_tags(text, 'command-args')}\n\n{arguments}".strip()
    return "" if _INTERRUPTION.fullmatch(text) else text


# Codex

_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context")
_CODEX_ROLES = {
    "user_message": "user",
    "UserMessage": "user",
    "agent_message": "assistant",
    "AgentMessage": "assistant",
}
_CODEX_TAGS = (
    "environment_context|user_instructions|user_shell_command|user_action|turn_aborted|skill"
    "|subagent_notification|hook_prompt|system-reminder"
)
# In an editor, Codex puts the open tabs and the selection before one of these headings.
_REQUEST = "## My request for Codex:"
_SHORT_REQUEST = re.compile(r"^## My request:", re.MULTILINE)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)", re.M)
_FAILURE = re.compile(r'(?:exited with code|Exit code:|"exit_code":) ?[1-9]|^apply_patch.* failed')


class Codex(Transcript):
    """Reads Codex's rollouts: lines of `{timestamp, type, payload}`.

    Each message is there twice, as an event for the screen and as an item for the model. Only the
    events are read, since the items pass off instructions and context as the user's words.
    """

    name = "codex"

    def __init__(self, path: str = "", *, local: bool = True) -> None:
        super().__init__(path, local=local)
        self._session: str | None = None
        self._forked_from: str | None = None
        self._is_subagent = self._is_scripted = False
        self._last: tuple[str, str, str] | None = None
        self._repeats: Counter[str] = Counter()
        self._former_repeats: Counter[str] = Counter()

    def recognises(self, value: Json, envelope: Json) -> bool:
        return value.get("type") in _CODEX_LINES and isinstance(value.get("payload"), dict)

    def read(self, record: Record) -> Iterator[Item]:
        line = record.value
        kind, payload = line["type"], line["payload"]
        if kind == "session_meta":
            self._read_description(payload)
        elif kind == "turn_context":
            self._work_in(payload.get("cwd"))
        elif kind == "response_item":
            self._note_work(payload)
        if kind == "event_msg" and not self._is_subagent:
            yield from self._read_event(payload, line.get("timestamp"))
        else:
            yield _NOT_CONVERSATION

    def _read_description(self, session: Json) -> None:
        if self._last is None:
            # After its own description a fork repeats those of its ancestors, the oldest last.
            self._forked_from = label(session.get("forked_from_id") or session.get("id"))
        if self._session is None:
            self._session = label(session.get("id"))
            source = session.get("source")
            # A subagent's prompts are another model's words.
            spawned = isinstance(source, dict) and "subagent" in source
            self._is_subagent = spawned or session.get("thread_source") == "subagent"
            self._is_scripted = source == "exec"
            self._work_in(session.get("cwd"))
            self._work.branch = label((session.get("git") or {}).get("branch"))

    def _note_work(self, item: Json) -> None:
        call = item.get("call_id")
        if isinstance(output := item.get("output"), str):
            self._work.add_result(call, output, failed=bool(_FAILURE.search(output)))
        elif item.get("type") in ("function_call", "custom_tool_call"):
            command = _command_of(item)
            if files := _PATCHED_FILE.findall(command):
                self._work.add(call, "files", [self._relative(file.strip()) for file in files])
            else:
                self._work.add_command(call, command)

    def _read_event(self, event: Json, at: str | None) -> Iterator[Item]:
        if event.get("type") == "item_completed":
            event = event["item"]
        kind = event.get("type", "")
        role = _CODEX_ROLES.get(kind)
        if role is None or event.get("kind") not in (None, "plain"):
            yield _NOT_CONVERSATION
            return
        text = former_text = text_of(event.get("message") or event.get("content")).strip()
        if role == "user":
            former_text = _without_tags(text.split(_REQUEST, 1)[-1], _CODEX_TAGS)
            text = _without_tags(_SHORT_REQUEST.split(former_text, 1)[-1], _WRAPPER_TAGS)
        if self._last and self._last[0] != kind and self._last[1:] == (role, text):
            yield _NOT_CONVERSATION  # It came as both the older and the newer kind of event.
            return
        self._last = (kind, role, text)
        session = self._session = self._session or f"codex-{digest(at, former_text)[:12]}"
        # Codex changes a line's own id and time when it rewrites a file, so the id is made from the
        # text. Counting in the first session of a fork gives its copies the ids of the originals.
        message_id = _counted_id(self._repeats, self._forked_from or session, role, text)
        former_id = _counted_id(self._former_repeats, session, role, former_text)
        former = ((former_id, former_text),) if former_id != message_id else ()
        yield from self._message(
            role, text, session, message_id, at, learn=not self._is_scripted, former=former
        )


def _command_of(call: Json) -> str:
    """Return the shell command or the patch in a call of a tool."""
    given = call.get("input")
    with suppress(KeyError, ValueError, AttributeError, TypeError):
        given = first_of(json.loads(call["arguments"]), "cmd", "command", "input")
    return " ".join(map(str, given)) if isinstance(given, list) else str(given or "")


def _counted_id(repeats: Counter[str], *parts: str) -> str:
    name = digest(*parts)
    repeats[name] += 1
    return digest(name, repeats[name])


# Cursor

_CURSOR_TAGS = r"[a-z]+_\w+|timestamp|rules"
_ZONE = re.compile(r"\(UTC(?:([+-]\d\d?)(?::(\d\d))?)?\)")


class Cursor(Transcript):
    """Reads Cursor's `projects/FOLDER/agent-transcripts/…/SESSION.jsonl`.

    Its lines are `{role, message}`, with no ids. Only the path names the session and the folder.
    """

    name = "cursor"

    def __init__(self, path: str = "", *, local: bool = True) -> None:
        super().__init__(path, local=local)
        self._session = clean(Path(path).stem)
        self._previous_id = ""
        self._at: str | None = None

    def recognises(self, value: Json, envelope: Json) -> bool:
        said = value.get("message")
        return "role" in value and isinstance(said, dict) and "content" in said

    def read(self, record: Record) -> Iterator[Item]:
        role = record.value.get("role")
        if role not in ("user", "assistant") or Path(self.path).parent.name == "subagents":
            yield _NOT_CONVERSATION
            return
        text = text_of(record.value["message"]["content"])
        if not self._previous_id:
            self._session = self._session or f"cursor-{digest(text)[:12]}"
            self._find_folder()
        if role == "user":
            self._at = _time_of(text) or self._at
            text = _inside_tag(text, "user_query") or _without_tags(text, _CURSOR_TAGS)
        else:
            text = text.strip().removesuffix("[REDACTED]").strip()  # It stands for the reasoning.
        self._previous_id = digest(self._previous_id or self._session, role, text)
        yield from self._message(role, text, self._session, self._previous_id, self._at)

    def _find_folder(self) -> None:
        for folder in Path(self.path).parents:
            if folder.name == "agent-transcripts" and folder.parent.name:
                slug = _slug(folder.parent.name)
                self._project = slug or None
                found = self.local and _folder_called(slug, Path(folder.anchor or "/"))
                self._work_in(found and str(found))


def _time_of(prompt: str) -> str | None:
    """Return the time in a prompt's tag, which reads `Sunday, Aug 2, 2026, 3:51 AM (UTC-7)`."""
    written = _inside_tag(prompt.partition("<user_query>")[0], "timestamp") or ""
    with_offset = _ZONE.sub(lambda zone: f"{int(zone[1] or 0):+03}:{zone[2] or '00'}", written)
    with suppress(InvalidInputError):
        return stamp(with_offset)
    return None


def _slug(name: str) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", name))


def _folder_called(slug: str, root: Path) -> Path | None:
    """Find the folder below `root` whose path Cursor writes as this slug.

    Cursor joins all the words of a path with hyphens, so only the disk tells where each name ends.
    """
    with suppress(OSError):
        for child in sorted(root.iterdir()):
            name = _slug(child.name)
            if name and f"{slug}-".startswith(f"{name}-") and child.is_dir():
                found = child if name == slug else _folder_called(slug[len(name) + 1 :], child)
                if found:
                    return found
    return None
