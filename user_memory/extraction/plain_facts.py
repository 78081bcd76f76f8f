"""What can be told of a clause with no model: "remember that…", and the plainest lasting facts."""

import re

from user_memory.extraction.clauses import gist
from user_memory.extraction.cues import anywhere, pattern, plain, table

# "Remember when…" and "remember to…" name no fact, unless "always" or "never" follows.
_REMEMBER = re.compile(
    rf"{pattern('openings.remember')}(?: (?:this |that )?[:,] | that "
    r"| (?=(?:i|my|we|our|always|never|to always|to never) )|(?<=que) )"
    r"|请?记住|覚えておいて|.*(?:こと|と)を?覚えておいて"
)
_LEAD_IN = re.compile(
    rf"\A(?:(?:{pattern('openings.remember', 'openings.noting')}|don['’]?t forget|lembre-se de que"
    r"|souviens-toi que)(?: this(?=[,:])| that)?[,:]?\s+(?:to (?=always|never)|(?!to\b))"
    r"|(?:请?记住|覚えておいて)[，、：:]?)",
    re.IGNORECASE,
)
_FOR_THE_TASK, _STANDING = table("plain.for_the_task"), table("plain.standing")
_STATES = re.compile(
    rf"{pattern('plain.self')}|{pattern('plain.standing')} \w"
    rf"|(?:i|we) (?:{pattern('plain.adverb')} )*{pattern('plain.verb')} \w"
    # A longer "I have a…" mostly describes the data of a task.
    rf"|(?:i|we) (?:{pattern('plain.adverb')} )*have (?:an?|two|three)(?: \S+){{1,5}}$"
    rf"|(?:i|my) (?:\w+ ){{1,3}}{pattern('plain.topic')}"
    rf"|my {pattern('plain.kin')} (?:\w+ ){{0,2}}(?:is|lives|works) (?!\w+ing\b)"
)
_PASSING, _PROJECT = table("plain.passing"), table("plain.this_project", "plain.project")
_MAKE_BELIEVE = table("openings.make_believe")
_STATES_CHINESE = re.compile(f"我.{{0,10}}?(?:{anywhere('chinese.stating').pattern})")
_PASSING_CHINESE = anywhere("chinese.passing")
_MAKE_BELIEVE_CHINESE = anywhere("chinese.make_believe")


def asks_to_remember(clause: str) -> bool:
    """Tell whether the clause says "remember" of a fact or rule, not of a step of the task."""
    words = gist(clause)
    request = _REMEMBER.match(words)
    if not request or clause.endswith(("?", "？")):
        return False
    return bool(_STANDING.search(words)) or not _FOR_THE_TASK.search(words, request.end())


def without_remember(text: str) -> str:
    """Return the text without a leading "remember that" or "keep in mind"."""
    return _LEAD_IN.sub("", text)


def is_plain_fact(clause: str, before: str) -> bool:
    """Tell whether the clause has one of a few sure forms. `before` is the message up to it."""
    if "?" in clause or is_make_believe(before + clause):
        return False
    if _STATES_CHINESE.search(clause):
        return not _PASSING_CHINESE.search(clause)
    words = gist(clause)
    # "This repo" points at nothing passing, although "this" mostly does.
    rest = _PROJECT.sub("", words.removeprefix("you can "))
    return bool(_STATES.match(words)) and not _PASSING.search(rest)


def names_project(clause: str) -> bool:
    """Tell whether the clause speaks of a codebase."""
    return bool(_PROJECT.search(plain(clause)))


def is_make_believe(text: str) -> bool:
    """Tell whether the text starts a role-play or a supposition."""
    return bool(_MAKE_BELIEVE.search(plain(text)) or _MAKE_BELIEVE_CHINESE.search(text))
