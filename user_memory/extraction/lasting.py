"""What can be told of a clause with no model: the plainest lasting facts."""

import re

from user_memory.extraction.clauses import gist
from user_memory.extraction.cues import anywhere, pattern, plain, table

_REMEMBER = re.compile(
    rf"{pattern('openings.remember')} (?:(?:this |that )?: |that |(?=(?:i|my|we|our) ))"
)
_STATES = re.compile(
    rf"{pattern('plain.self')}|{pattern('plain.standing')} \w"
    rf"|(?:i|we) (?:{pattern('plain.adverb')} )*{pattern('plain.verb')} \w"
    rf"|(?:i|my) (?:\w+ ){{1,3}}{pattern('plain.topic')}"
    rf"|my {pattern('plain.kin')} (?:\w+ ){{0,2}}(?:is|lives|works) (?!\w+ing\b)"
)
_PASSING, _PROJECT = table("plain.passing"), table("plain.this_project", "plain.project")
_MAKE_BELIEVE = table("openings.make_believe")
_STATES_CHINESE = re.compile(f"我.{{0,10}}?(?:{anywhere('chinese.stating').pattern})")
_PASSING_CHINESE, _MAKE_BELIEVE_CHINESE = (
    anywhere("chinese.passing"),
    anywhere("chinese.make_believe"),
)


def is_to_remember(clause: str) -> bool:
    """Whether the user asks in so many words that it be kept."""
    return bool(_REMEMBER.match(gist(clause))) and "?" not in clause


def is_plain_fact(clause: str, before: str) -> bool:
    """Whether the clause has one of a few sure forms. `before` is the message up to it."""
    if "?" in clause or _MAKE_BELIEVE.search(plain(before)):
        return False
    if _STATES_CHINESE.search(clause):
        return not (
            _PASSING_CHINESE.search(clause) or _MAKE_BELIEVE_CHINESE.search(before + clause)
        )
    words = gist(clause)
    ties = _PROJECT.sub("", words.removeprefix("you can "))  # "this repo" points at nothing passing
    return bool(_STATES.match(words)) and not _PASSING.search(ties)


def names_project(clause: str) -> bool:
    """Whether the clause speaks of a codebase."""
    return bool(_PROJECT.search(plain(clause)))
