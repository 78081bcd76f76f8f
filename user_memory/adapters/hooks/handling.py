"""What one event calls for. Nothing here writes to the store, or waits for those who do."""

from pathlib import Path
from typing import NamedTuple

from user_memory.adapters.hooks.events import Event, Moment
from user_memory.capture.sessions import Session, Sessions
from user_memory.client import MemoryClient
from user_memory.core.scope import project_scope


class Caller(NamedTuple):
    """Whose hook it is. A `project` takes the place of the folder's."""

    client: MemoryClient
    user_id: str
    mode: str | None
    project: str | None
    agent: str | None
    current_folder: Path

    @property
    def sessions(self) -> Sessions:
        """The user's sessions."""
        return Sessions(self.client.store.location, self.user_id)


def note_session(caller: Caller, event: Event) -> Session:
    """Save where the session's transcript is, so that it is found after a crash too."""
    session = caller.sessions.get(event.session)
    if event.transcript:
        session.transcript = str(caller.current_folder / Path(event.transcript).expanduser())
    if session.project is None and (caller.project or event.folder):
        place = _place(caller, event, session)
        scope = project_scope(place, caller.agent)
        session.project, session.former_project = scope.project, scope.former_project
        session.folder = "" if caller.project else str(place)
    session.agent = caller.agent
    starts_afresh = event.moment is Moment.START and not event.resumes
    if starts_afresh or event.moment is Moment.COMPACT:
        session.given = []
    if event.session:
        session.save()
    return session


def needs_catching_up(caller: Caller, event: Event, session: Session) -> bool:
    """At a start, that is for the sessions which never had an end."""
    if event.moment is Moment.PROMPT:
        return False
    if event.moment is not Moment.START:
        return session.is_unread() or caller.sessions.unlearned.exists()
    sessions = caller.sessions
    others = (each for each in sessions.unread() if event.resumes or each.key != session.key)
    return sessions.unlearned.exists() or any(others)


def context_for(caller: Caller, event: Event, session: Session) -> str:
    """What the model is to be told now, if anything."""
    if event.moment not in (Moment.START, Moment.PROMPT):
        return ""
    from user_memory.adapters.hooks import recall

    place = _place(caller, event, session)
    memory = caller.client.user(caller.user_id, project=place, agent=caller.agent, mode=caller.mode)
    if event.moment is Moment.START:
        text, given = recall.overview(memory, caller.client.settings.max_context_length)
    else:
        scope = project_scope(place, caller.agent)
        text, given = recall.reminders(memory, scope, event.prompt, session.given)
    if given and event.session:
        session.given = list(dict.fromkeys((*session.given, *given)))
        session.save()
    return text


def _place(caller: Caller, event: Event, session: Session) -> str | Path:
    """The project's name, or a folder in it."""
    if caller.project:
        return caller.current_folder if caller.project == "." else caller.project
    folder = caller.current_folder / (event.folder or session.folder)
    if session.folder and folder.is_relative_to(session.folder):
        in_repository = project_scope(folder).former_project is not None
        # Outside a repository, a subfolder would count as another project.
        return folder if in_repository else Path(session.folder)
    return folder
