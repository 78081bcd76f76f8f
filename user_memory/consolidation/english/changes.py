"""Reads a change as the state it leads to: "moved to Bristol" is "now lives in Bristol"."""

import re
from dataclasses import replace

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.clause import Change, Clause, Mood, Phrase
from user_memory.consolidation.english.lexicon import Form
from user_memory.consolidation.english.tokens import Shape, Token, word_token

_YEAR = re.compile(r"(19|20)\d\d")
_REPLACEABLE = lexicon.ATTRIBUTES | lexicon.SOLE_PEOPLE
_RECENT = frozenset({"last", "this", "ago", "earlier", "back", "few", "couple", "1st", "now"})


def settle(clause: Clause) -> None:
    _unwrap_verb(clause)
    _turn_around(clause)
    _read_birth(clause)
    _read_introduction(clause)
    _read_age(clause)
    if clause.mood is Mood.PAST and not clause.negated and not clause.modals:
        _read_event(clause)
    if clause.modals == ["formerly"]:
        clause.mood = Mood.PAST
    if clause.verb in lexicon.INTENTS and clause.mood is Mood.NOW and clause.object.link == "to":
        clause.mood = Mood.UNREAL
    if clause.verb == "drink" and (not clause.phrases or clause.object.link):
        clause.phrases.insert(0, Phrase("", "", (word_token("alcohol"),)))
    if clause.verb == "avoid" and clause.object.lemmas and not clause.negated:
        _read_avoidance(clause)
    if clause.verb == "hate":
        clause.verb, clause.negated = "like", not clause.negated
    _read_comparison(clause)
    _take_replaced(clause)
    _set_asides(clause)


def is_history(clause: Clause, year: int) -> bool:
    """Whether the change is dated before the year, and so says nothing of what held in it."""
    for phrase in clause.asides:
        if phrase.link != "since" and (year_of(phrase) or year) < year:
            return True
        if phrase.lemmas[-2:] == ("year", "ago") and phrase.lemmas[:-2] not in ((), ("1",), ("2",)):
            return True
    return False


def year_of(phrase: Phrase) -> int | None:
    return next((int(lemma) for lemma in phrase.lemmas if _YEAR.fullmatch(lemma)), None)


def is_time(phrase: Phrase) -> bool:
    return any(
        token.lemma in lexicon.PERIODS or token.shape in (Shape.TIME, Shape.DATE)
        for token in phrase.words
    ) or (year_of(phrase) is not None and len(phrase.words) == 1)


def _unwrap_verb(clause: Clause) -> None:
    """Make "likes to swim" "likes swimming", and "prefers to use X" "prefers X"."""
    first = clause.object
    if clause.verb not in ("like", "hate", "prefer", "start") or not first.tokens:
        return
    verb = first.tokens[0]
    if first.link == "to" and verb.form is Form.BASE:
        verb = verb._replace(lemma=lexicon.GERUNDS[verb.verb], form=Form.ING)
        clause.phrases[0] = first = Phrase("", "", (verb, *first.tokens[1:]))
    empty = ("use", "have", "be", "get", "go", "do", "receive") + ("eat", "drink") * (
        clause.verb != "start"
    )
    if clause.verb != "start" and verb.form is Form.ING and verb.verb in empty and first.tokens[1:]:
        clause.phrases[0] = replace(first, tokens=first.tokens[1:])


def _turn_around(clause: Clause) -> None:
    """Make "Muse is my favourite band" "favourite band is Muse"."""
    first = clause.object
    if clause.verb != "be" or not clause.subject or not clause.explicit or first.link:
        return
    attribute = first.lemmas[-1:] and first.lemmas[-1] in lexicon.SOLE_PEOPLE | lexicon.THINGS
    named = first.determiner == "the" and attribute and all(t.name for t in clause.subject)
    selected = first.determiner != "a" and not lexicon.SELECTORS.isdisjoint(first.lemmas[:2])
    selected = selected and "1" not in first.lemmas and len(first.lemmas) > 1
    if (named or selected) and lexicon.SELECTORS.isdisjoint(t.lemma for t in clause.subject):
        clause.phrases[0] = Phrase("", "", tuple(clause.subject))
        clause.subject = list(first.tokens)


def _read_birth(clause: Clause) -> None:
    """A birth is past, but its place and year still hold."""
    if clause.object.lemmas == ("born",) and [p.link for p in clause.phrases[1:]] == ["in"]:
        value = clause.phrases[1]
        clause.subject.append(word_token("birthday" if is_time(value) else "birthplace"))
        clause.phrases, clause.mood = [replace(value, link="")], Mood.NOW


def _read_introduction(clause: Clause) -> None:
    """Make "has a new landlord, Ms Doyle" "landlord is now Ms Doyle"."""
    first = clause.object
    if clause.verb not in ("have", "get") or clause.negated or not first.tokens:
        return
    tokens = [
        *first.tokens,
        *(t for p in clause.phrases[1:2] if p.link == "named" for t in p.tokens),
    ]
    head = next((i for i, token in enumerate(tokens) if token.lemma in _REPLACEABLE), None)
    if head is None or tokens[0].role != "new":
        return
    value = tuple(token for token in tokens[head + 1 :] if not token.role)
    if value and (value[-1].name or value[-1].shape is not Shape.WORD):
        clause.subject += tokens[1 : head + 1]
        clause.verb, clause.mood, clause.phrases = "be", Mood.NOW, [Phrase("", "", value)]
        clause.note(Change.CHANGED)


def _read_age(clause: Clause) -> None:
    """Make "has a 7-year-old son" "a son is 7 years old"."""
    words = clause.object.words
    aged = clause.object.lemmas[1:3] == ("year", "old") and len(words) == 4
    if aged and clause.verb == "have" and len(clause.phrases) == 1 and not clause.negated:
        clause.subject = [word_token("a"), *clause.subject, words[3]]
        clause.verb, clause.phrases = "be", [Phrase("", "", words[:3])]


def _read_avoidance(clause: Clause) -> None:
    first = clause.object.words[0]
    if first.form is Form.ING:
        _promote(clause, first)
    elif clause.object.lemmas[-1] in lexicon.FOODS | lexicon.DRINKS:
        clause.verb = "eat" if clause.object.lemmas[-1] in lexicon.FOODS else "drink"
    clause.negated = clause.verb != "avoid"


def _read_comparison(clause: Clause) -> None:
    """Make "prefers A to B" and "likes A more than B" "prefers A over B"."""
    second = clause.phrases[1] if len(clause.phrases) > 1 else None
    if (
        second
        and second.words
        and (clause.verb, second.link) in (("prefer", "to"), ("like", "over"))
    ):
        verbal = second.words[0].form is Form.BASE and len(second.words) > 1
        if not verbal:
            clause.verb, clause.phrases[1] = "prefer", replace(second, link="over")


def _read_event(clause: Clause) -> None:
    verb, first = clause.verb, clause.object
    activity = first.tokens[0] if first.tokens and not first.link else None
    if activity and activity.form is Form.ING and verb in ("quit", "stop", "finish"):
        _promote(clause, activity)
        clause.negated = True
    elif activity and activity.form is Form.ING and verb in ("start", "resume"):
        _promote(clause, activity)
        clause.mood = Mood.NOW
        clause.note(Change.NEWS)
        return
    elif verb == "learn" and first.link == "to" and first.tokens and first.tokens[0].verb:
        clause.phrases[0] = replace(first, link="")
        _promote(clause, first.tokens[0])
        clause.modals.append("can")
    elif verb == "start" and first.link in ("at", "as"):
        clause.verb = "work"
    elif verb in ("earn", "get", "obtain", "receive") and not lexicon.QUALIFICATIONS.isdisjoint(
        first.lemmas
    ):
        clause.verb = "have"
        clause.phrases = [replace(p, link="from") if p.link == "at" else p for p in clause.phrases]
    elif verb == "join" and _names_job(clause.phrases[1:]):
        clause.verb, clause.phrases[0] = "work", replace(first, link="at")
    elif _read_new_state(clause):
        clause.asides = [p for p in clause.phrases[1:] if p.link == "on" and is_time(p)]
        clause.phrases = [p for p in clause.phrases if p not in clause.asides]
    elif not (_read_new_value(clause) or _read_ending(clause)):
        if verb in lexicon.ACQUIRING or verb in lexicon.CHANGING - {"go", "grow", "set"}:
            clause.note(Change.NEWS)
        return
    clause.mood = Mood.NOW
    clause.note(Change.CHANGED)


def _names_job(phrases: list[Phrase]) -> bool:
    return any(p.link == "as" and not lexicon.JOBS.isdisjoint(p.lemmas) for p in phrases)


def _promote(clause: Clause, verb: Token) -> None:
    """Make the object's first word the verb: "stopped eating meat" is about eating."""
    rest = list(clause.object.tokens[1:])
    determiner = ""
    if rest and rest[0].role in ("article", "possessive"):
        determiner = "a" if rest.pop(0).word in ("a", "an") else "the"
    clause.verb = verb.verb
    clause.phrases[:1] = [Phrase("", determiner, tuple(rest))] if rest else []


def _read_new_state(clause: Clause) -> bool:
    """ "Became a nurse", "turned 42", "got married", "went vegan", "retired"."""
    verb, first = clause.verb, clause.object
    word = first.words[0] if first.words and not first.link else None
    states = {"retire": "retired", "divorce": "divorced", "marry": "married"}
    if verb in states and (word is None or is_time(first)):
        clause.phrases.insert(0, Phrase("", "", (word_token(states[verb]),)))
    elif verb == "marry":
        return True
    elif word is None:
        return False
    elif verb == "go" and word.lemma in ("parttime", "fulltime", "remotely"):
        clause.verb = "work"
        return True
    elif not (
        verb == "become"
        or (verb == "turn" and word.shape is Shape.NUMBER)
        or (verb == "get" and word.word.endswith("ed") and not first.determiner)
        or (verb in ("go", "turn") and (word.lemma in lexicon.KINDS or "free" in word.lemma))
    ):
        return False
    clause.verb = "be"
    return True


def _read_new_value(clause: Clause) -> bool:
    """ "Switched from A to B", "replaced A with B", "rent rose to B", "changed my name to B"."""
    verb = clause.verb
    if verb not in lexicon.CHANGING and verb != "replace":
        return False
    links = [phrase.link for phrase in clause.phrases]
    wanted = {"replace": ("with", "by"), "swap": ("for", "to")}.get(verb, ("to",))
    target = next((index for index, link in enumerate(links) if link in wanted), None)
    if target is None and verb == "move" and links[:1] == ["in"]:
        target = 0
    source = links.index("from") if "from" in links else None
    if target is None or (verb == "go" and source is None):
        return False
    if verb in ("replace", "swap") and not links[0]:
        source = 0
    value = clause.phrases[target]
    thing = clause.object if not links[0] and source != 0 and not is_time(clause.object) else None
    if source is not None:
        clause.replaced = clause.phrases[source]
    taken = {target, source, 0 if thing else None}
    rest = [phrase for index, phrase in enumerate(clause.phrases) if index not in taken]
    if thing and thing.lemmas in (("me",), ("him",), ()):
        clause.subject, thing = [], None  # "The doctor switched me to ..."
    if thing:
        clause.subject += thing.tokens
    if thing or not _is_person(clause.subject) or (clause.subject and is_time(value)):
        clause.verb, clause.switched, link = "be", not thing, ""
    elif verb == "move" and _is_abode(value):
        clause.verb, link = "live", "in"
    elif verb == "go" and not (value.words and value.words[0].shape is Shape.NUMBER):
        return False
    else:
        clause.verb, clause.switched, link = "use", True, ""
    clause.phrases = ([replace(value, link=link)] if value.tokens else []) + rest
    if clause.switched and value.tokens and value.tokens[0].form is Form.ING:
        _promote(clause, value.tokens[0])
    return True


def _is_person(subject: list[Token]) -> bool:
    lemmas = [token.lemma for token in subject if not token.role]
    return not lemmas or lemmas[-1] in lexicon.PEOPLE or subject[-1].name or lemmas == ["we"]


def _is_abode(value: Phrase) -> bool:
    words = value.words
    if not words or any(token.lemma in lexicon.KINDS for token in words[:1] if len(words) == 1):
        return not words
    dwelling = words[-1].lemma in lexicon.DWELLINGS
    elsewhere = words[-1].lemma in lexicon.LABELS | lexicon.THINGS and not words[-1].name
    return (
        dwelling or " ".join(value.lemmas) in lexicon.PLACES or (words[-1].name and not elsewhere)
    )


def _read_ending(clause: Clause) -> bool:
    """ "Sold the bike", "quit coffee", "the cat died"."""
    if clause.verb not in lexicon.ENDINGS:
        return False
    if clause.verb in lexicon.SELF_ENDING and (not clause.phrases or is_time(clause.object)):
        clause.phrases.insert(0, Phrase("", "the", tuple(clause.subject)))
        clause.subject = []
    if not clause.object.words or clause.object.link or is_time(clause.object):
        return False
    clause.ending, clause.negated = clause.verb, True
    return True


def _take_replaced(clause: Clause) -> None:
    """ "Tea, not coffee" and "tea instead of coffee" name what no longer holds."""
    for phrase in clause.phrases[1:]:
        if phrase.link == "not" and phrase.words and not clause.negated:
            clause.phrases.remove(phrase)
            clause.replaced = phrase
            clause.note(Change.CHANGED)
            return


def _set_asides(clause: Clause) -> None:
    kept = []
    for index, phrase in enumerate(clause.phrases):
        stated = index == 0 and clause.verb == "be" and not clause.ending
        if not stated and _is_aside(phrase, clause):
            clause.asides.append(phrase)
        else:
            kept.append(phrase)
    clause.phrases = kept


def _is_aside(phrase: Phrase, clause: Clause) -> bool:
    lemmas = phrase.lemmas
    if phrase.link == "since":
        return True
    counted = bool(phrase.words) and phrase.words[0].shape is Shape.NUMBER
    if counted and lemmas[-1] in ("year", "month") and phrase.link in ("for", "after"):
        # "Moved to Rome for 3 months" is a stay, "has lived there for 3 months" a duration.
        return clause.mood is Mood.NOW and (not clause.change or phrase.link == "after")
    if not clause.change or clause.mood is not Mood.NOW or not is_time(phrase):
        return False
    if not _RECENT.isdisjoint(lemmas) or lemmas[0] in ("today", "yesterday"):
        return all(lemma in lexicon.PERIODS | _RECENT or lemma.isdigit() for lemma in lemmas)
    dated = phrase.words[0].shape is Shape.DATE or lemmas[0] in lexicon.MONTHS or year_of(phrase)
    return phrase.link in ("in", "on", "of") and bool(dated) and phrase is not clause.object
