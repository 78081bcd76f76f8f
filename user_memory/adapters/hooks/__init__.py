"""A coding agent's hooks: reading an event of its host, and doing what the event calls for.

Events have Claude Code's shape, which Codex shares, or Cursor's. Nothing here takes the store's
lock or learns, since the user is waiting for the hook.
"""

import json
import re
import time
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple

from user_memory.capture.sessions import Session, Sessions
from user_memory.client import MemoryClient
from user_memory.core.errors import InvalidInputError
from user_memory.core.scope import in_repository, project_scope

_IMPORT_WAIT_SECONDS = 2
_PROMPT_ENDS_CHARS = 500  # A request stands before or after what was pasted.
_BEFORE_DRIVE = re.compile(r"^/(?=[A-Za-z]:[/\\])")  # Cursor writes C:\Users as /c:/Users.


class Moment(Enum):
    """The points of a conversation at which a hook acts."""

    START = auto()
    PROMPT = auto()
    COMPACT = auto()
    END = auto()


_MOMENTS = {
    "sessionstart": Moment.START,
    "userpromptsubmit": Moment.PROMPT,
    "beforesubmitprompt": Moment.PROMPT,
    "precompact": Moment.COMPACT,
    "sessionend": Moment.END,
    "stop": Moment.END,  # It ends a turn, and serves those who want learning after each.
}


class Event(NamedTuple):
    """What a host tells a hook. A text is empty where the host gave none.

    Attributes:
        name: The event's name in the host's own spelling.
        moment: None for an event that we do not act on.
        resumes: Whether the model still has what it was given earlier in the conversation.
    """

    name: str
    moment: Moment | None
    session: str
    folder: str
    transcript: str
    prompt: str
    resumes: bool

    @property
    def is_from_cursor(self) -> bool:
        """Whether Cursor sent it, which is the only host whose names start in lower case."""
        return self.name[:1].islower()

    def answer(self, context: str) -> str:
        """Return what to print so that the host gives `context` to its model."""
        if not (context and self.is_from_cursor):
            return context
        go_on = {"continue": True} if self.moment is Moment.PROMPT else {}
        return json.dumps(go_on | {"additional_context": context})


def read_event(data: bytes, default_name: str | None = None) -> Event:
    """Parse a host's JSON. With `default_name`, the input need name no event and may be empty."""
    try:
        fields = json.loads(data) if data.strip() else {}
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InvalidInputError("The input is not a JSON object. Check the hook's command.")
    name = _text(fields.get("hook_event_name"))
    if not (name or default_name):
        raise InvalidInputError("The input has no hook_event_name. Name one with `event=`.")
    roots = fields.get("workspace_roots")
    root = roots[0] if roots and isinstance(roots, list) else None
    transcript = _text(fields.get("transcript_path"))
    return Event(
        name=name,
        moment=_MOMENTS.get((name or default_name or "").lower()),
        session=_text(fields.get("conversation_id") or fields.get("session_id")) or transcript,
        folder=_BEFORE_DRIVE.sub("", _text(root or fields.get("cwd"))),
        transcript=_BEFORE_DRIVE.sub("", transcript),
        prompt=_text(fields.get("prompt")),
        resumes=fields.get("source") in ("resume", "fork"),
    )


def _text(value: Any) -> str:
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


class Caller(NamedTuple):
    """Whose hook it is, and where it runs.

    Attributes:
        project: A project that takes the place of the folder's.
        captures: False if the host was started with MEMORY_CAPTURE=off.
        host: The name of the host that `install` wrote the hook for, or "".
    """

    client: MemoryClient
    user_id: str
    mode: str | None
    project: str | None
    agent: str | None
    current_folder: Path
    captures: bool
    host: str

    @property
    def sessions(self) -> Sessions:
        """The user's sessions."""
        return Sessions(self.client.store.location, self.user_id)


def note_session(caller: Caller, event: Event) -> Session:
    """Save where the conversation's transcript is, so that it is found after a crash too."""
    path = event.transcript and str(caller.current_folder / Path(event.transcript).expanduser())
    session = caller.sessions.get(event.session, path)
    if session.project is None and (caller.project or event.folder):
        place = _place(caller, event, session)
        scope = project_scope(place)
        session.project, session.former_projects = scope.project, list(scope.former_projects)
        session.folder = "" if caller.project else str(place)
    if session.is_withheld and caller.captures:  # It is resumed without MEMORY_CAPTURE=off.
        from user_memory.capture.transcripts import withhold_while_off

        withhold_while_off([session])
    session.agent, session.is_withheld = caller.agent, not caller.captures
    starts_afresh = event.moment is Moment.START and not event.resumes
    if starts_afresh or event.moment is Moment.COMPACT:
        session.given = []
    if event.session:
        session.save()
    return session


def needs_catching_up(caller: Caller, event: Event, session: Session) -> bool:
    """Tell whether a transcript is to be read now, or learning is owed.

    A start takes up the conversations that never had an end, and the messages that were read
    while the reader could not be downloaded.
    """
    if event.moment is Moment.PROMPT:
        return False
    sessions = caller.sessions
    if sessions.unlearned.exists():
        return True
    if event.moment is not Moment.START:
        return any(sessions.unread())
    if any(each for each in sessions.unread() if event.resumes or each.key != session.key):
        return True
    ledger = caller.client.store.read(caller.user_id)
    return bool(ledger and ledger.progress.get("read_without_reader"))


def context_for(caller: Caller, event: Event, session: Session) -> str:
    """Return what the model is to be told now, which may be nothing."""
    query = _query_in(event.prompt) if event.moment is Moment.PROMPT else ""
    if event.moment is not Moment.START and not query:
        return ""
    from user_memory.adapters.hooks import context

    place = _place(caller, event, session)
    memory = caller.client.user(caller.user_id, project=place, agent=caller.agent, mode=caller.mode)
    folder = caller.current_folder / (event.folder or session.folder)
    audience = context.Audience(event.session, folder, caller.host, set(session.given))
    if event.moment is Moment.START:
        _wait_for_imports(caller, session)
        told = context.overview(memory, audience)
    else:
        told = context.reminders(memory, audience, query)
    if told.marks and event.session:
        session.given = list(dict.fromkeys((*session.given, *told.marks)))
        session.save()
    return told.text


def _query_in(prompt: str) -> str:
    """Return what to look for, which is nothing for a prompt such as "yes" or "commit this"."""
    from user_memory.recall.conversations import own_text, telling_words

    text = own_text(prompt)
    if len(text) > 2 * _PROMPT_ENDS_CHARS:
        text = f"{text[:_PROMPT_ENDS_CHARS]}\n{text[-_PROMPT_ENDS_CHARS:]}"
    return text if telling_words(text) else ""


def _wait_for_imports(caller: Caller, session: Session) -> None:
    """Wait briefly for the project's last conversation, which `/clear` ended a moment ago."""
    unread = (each for each in caller.sessions.unread() if each.key != session.key)
    waiting = [(each, each.bookmark()) for each in unread if each.project == session.project]
    deadline = time.monotonic() + _IMPORT_WAIT_SECONDS
    for each, bookmark in waiting:
        while each.is_unread() and each.bookmark() == bookmark and time.monotonic() < deadline:
            time.sleep(0.02)


def _place(caller: Caller, event: Event, session: Session) -> str | Path:
    """Return the project's name, or a folder in it."""
    if caller.project:
        return caller.current_folder if caller.project == "." else caller.project
    folder = caller.current_folder / (event.folder or session.folder)
    # Outside a repository, a subfolder that the agent steps into would count as another project.
    if session.folder and folder.is_relative_to(session.folder) and not in_repository(folder):
        return Path(session.folder)
    return folder
