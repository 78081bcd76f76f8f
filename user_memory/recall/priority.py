"""Ranking memories for a context that has no question, and choosing the heading of each."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from enum import Enum
from typing import NamedTuple

from user_memory.core.records import Memory
from user_memory.core.times import day
from user_memory.language.dates import Span, happens
from user_memory.language.subjects import ROLES, cues_in, first_word, introduced, is_about_the_user
from user_memory.modes import Mode

_RECENT_DAYS = 30
_SOON_DAYS = 60
_MOST_DATED = 500  # Dates are read only in the latest so many notes, since that takes time.
_FROM_NOW_ON = re.compile(r"^(?:from now on|going forward|in (?:the )?future),? ", re.IGNORECASE)


class Section(Enum):
    """The parts of a context, in their order, with their headings."""

    PROFILE = "Profile"
    PINNED = "Pinned"
    # Not "Instructions": a model would then obey a customer's "always refund me in full".
    WISHES = "What the user has asked for"
    CONSTRAINTS = "Constraints"
    IDENTITY = "About the user"
    PEOPLE = "People"
    COMING_UP = "Coming up"
    PREFERENCES = "Preferences"
    RECENT = "Recent"
    OTHER = "Other"


class _Priority(NamedTuple):
    section: Section
    first: float  # the priority of the newest memory on a subject
    crowding: float  # how quickly it falls for older ones, so that no subject takes all the room


_PRIORITIES = {
    "rule": _Priority(Section.WISHES, 10, 0.05),
    "limit": _Priority(Section.CONSTRAINTS, 9.5, 0.1),
    "name": _Priority(Section.IDENTITY, 8.6, 1),
    "work": _Priority(Section.IDENTITY, 8.4, 0.4),
    "home": _Priority(Section.IDENTITY, 8.2, 0.6),
    "self": _Priority(Section.IDENTITY, 7, 0.3),
    "partner": _Priority(Section.PEOPLE, 8, 0.8),
    "marriage": _Priority(Section.PEOPLE, 7.8, 0.8),
    "child": _Priority(Section.PEOPLE, 7.5, 0.3),
    "boss": _Priority(Section.PEOPLE, 7, 0.6),
    "family": _Priority(Section.PEOPLE, 6.5, 0.2),
    "contact": _Priority(Section.PEOPLE, 5.5, 0.2),
    "someone's limit": _Priority(Section.PEOPLE, 6, 0.2),
    "someone": _Priority(Section.PEOPLE, 4.2, 0.1),
    "soon": _Priority(Section.COMING_UP, 6.4, 0.15),
    "later": _Priority(Section.COMING_UP, 4.2, 0.15),
    "taste": _Priority(Section.PREFERENCES, 5, 0.1),
    "recent": _Priority(Section.RECENT, 4.5, 0.3),
    "other": _Priority(Section.OTHER, 4, 0.03),
    "past": _Priority(Section.OTHER, 1, 0.03),
}


class _Note(NamedTuple):
    memory: Memory
    text: str
    cues: dict[str, str]
    opening: str  # the first subject that it mentions, which is usually what it is about
    person: str | None  # whom it introduces


def by_priority(
    mode: Mode, memories: Sequence[Memory], today: date
) -> list[tuple[Memory, Section]]:
    """Return the memories with their sections, the most needed first. Give them newest first."""
    notes = [_read(memory, mode.titled_text(memory)) for memory in memories]
    names = {note.person for note in notes if note.person}
    seen: Counter[str] = Counter()
    ranked = []
    for place, note in enumerate(notes):
        memory = note.memory
        if memory.profile_field:
            ranked.append((-math.inf, place, Section.PROFILE))
            continue
        if memory.pinned:
            ranked.append((-math.inf, place, Section.PINNED))
            continue
        days = happens(note.text, memory.said) if place < _MOST_DATED else None
        subject = _subject(note, names, _timing(note, days, today))
        section, first, crowding = _PRIORITIES[subject]
        priority = first / (1 + crowding * seen[subject])
        if memory.confidence is not None:
            priority *= (1 + memory.confidence) / 2
        seen[subject] += 1
        ranked.append((-priority, place, section))
    ranked.sort(key=lambda each: (each[2] is not Section.PROFILE, *each[:2]))
    return [(memories[place], section) for _, place, section in ranked]


def _read(memory: Memory, text: str) -> _Note:
    cues = cues_in(_FROM_NOW_ON.sub("", text) + "".join(f" {tag}:" for tag in memory.tags))
    opening = next((subject for subject in cues if subject not in ("done", "style")), "other")
    person = introduced(text, cues[opening]) if opening in ROLES else None
    return _Note(memory, text, cues, opening, person)


def _timing(note: _Note, days: Span | None, today: date) -> str | None:
    """Return the key of `_PRIORITIES` for a note that tells of an event, or None for any other."""
    if not (days or "done" in note.cues or note.memory.expires_at):
        return None
    said = date.fromisoformat(day(note.memory.said))
    days = days or Span(said, said)
    distance = days.days_from(today)
    if distance >= 0 and days.first > said:
        return "soon" if distance <= _SOON_DAYS else "later"
    if days.days > 7 and not note.memory.expires_at:
        return None  # A long period, as in "in 2019", describes a state and not an event.
    return "recent" if note.memory.expires_at or distance >= -_RECENT_DAYS else "past"


def _subject(note: _Note, names: set[str], timing: str | None) -> str:
    """Return the key of `_PRIORITIES` that says what the note is about."""
    opening, cues = note.opening, note.cues
    if opening == "wish":
        return "past"
    if opening == "rule":
        return opening
    if timing in ("soon", "later"):
        return timing
    if note.person is not None:
        return "someone's limit" if "limit" in cues else opening
    has_name = bool(names) and first_word(note.text) in names
    if opening == "marriage" and is_about_the_user(note.text, cues[opening]):
        return opening
    if has_name or opening in ROLES:
        return "someone's limit" if "limit" in cues else timing or "someone"
    if opening == "limit":
        return opening
    if opening == "other" or not is_about_the_user(note.text, cues[opening]):
        return timing or "other"
    if opening == "taste":  # "Prefers short answers" is an instruction
        return "rule" if cues.keys() & {"rule", "style"} else timing or opening
    return opening
