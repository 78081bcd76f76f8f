"""States that the tables know as opposites: married and divorced, vegan and eating meat."""

from collections import defaultdict
from collections.abc import Mapping

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.clause import Change, Mood
from user_memory.consolidation.english.statements import Statement, read
from user_memory.consolidation.verdict import Reason, Verdict, strongest, update

State = tuple[str, ...]
_LONGEST = 5
_OWN = "own"


def _whole(statement: Statement) -> State:
    clause = statement.clause
    verb = f"did {clause.verb}" if clause.mood is Mood.PAST else clause.verb
    return (verb, *(term for term in statement.predicate if term != clause.verb))


def _parse(wording: str) -> State:
    statement = read(wording)[0]
    return (_OWN, *statement.subject) if statement.subject else _whole(statement)


def _parse_all(table: Mapping[str, list[str]]) -> dict[State, set[State]]:
    return {_parse(newer): set(map(_parse, older)) for newer, older in table.items()}


def _exclusions() -> dict[State, set[State]]:
    excluded: dict[State, set[State]] = defaultdict(set)
    for line in lexicon.EXCLUSIVE_STATES:
        group = set(map(_parse, line))
        for state in group:
            excluded[state] |= group - {state}
    return dict(excluded)


_EXCLUDES = _exclusions()
_ENDS = _parse_all(lexicon.ENDED_STATES)
_UNSETTLES = _parse_all(lexicon.UNSETTLED_STATES)
_KNOWN = frozenset(_EXCLUDES).union(_ENDS, _UNSETTLES, *_ENDS.values(), *_UNSETTLES.values())


def states(statement: Statement) -> list[State]:
    """The known states with which the statement begins."""
    clause = statement.clause
    if clause.negated or clause.mood is Mood.UNREAL:
        return []
    whole = _whole(statement)
    found = [whole[:size] for size in range(1, min(len(whole), _LONGEST) + 1)]
    if statement.claims and statement.subject:
        found.append((_OWN, *statement.subject))
    if clause.verb == "be" and any(claim.attribute == "job" for claim in statement.claims):
        found.append(("work", "as"))
    return [state for state in found if state in _KNOWN]


def opposites(state: State) -> list[State]:
    return sorted(set().union(*(table.get(state, ()) for table in (_EXCLUDES, _ENDS, _UNSETTLES))))


def opposite_state(old: Statement, new: Statement) -> Verdict | None:
    if new.clause.additive or old.clause.mood is not Mood.NOW:
        return None
    if (new.subject and new.subject != old.subject) or not (newer := states(new)):
        return None
    return strongest(
        *(
            _compare(old, new, before, after)
            for before in states(old)
            for after in newer
            if old.subject == new.subject or (before[0] == _OWN and not new.subject)
        )
    )


def _names_somebody(statement: Statement) -> bool:
    return any(
        token.name or token.lemma in lexicon.PEOPLE or token.word == "me"
        for token in statement.clause.object.words
    )


def _compare(old: Statement, new: Statement, before: State, after: State) -> Verdict | None:
    old_rest, new_rest = _whole(old)[len(before) :], _whole(new)[len(after) :]
    changed = new.clause.change >= Change.CHANGED
    doubt = update(Reason.MAYBE_CHANGED, sure=False)
    # "Engaged to Sam" is still the state; "remotely on Fridays" is a narrower one.
    with_whom = new_rest[:1] in (("to",), ("with",)) and new.tokens[-1].name
    if before in _EXCLUDES.get(after, ()):
        if old_rest == new_rest or (with_whom and not old_rest):
            return update(Reason.NEW_VALUE)
        if before not in _ENDS.get(after, ()):
            return doubt if changed or lexicon.PERIODS.isdisjoint(old_rest + new_rest) else None
    if before in _ENDS.get(after, ()):
        event = after[0].startswith("did ")
        open_ended = event or after[0] in ("marry", "date") or after[-1] in ("at", "as", "with")
        whole = not new_rest or with_whom or open_ended
        # One also "lives with" an illness.
        company = all(
            _names_somebody(s) for s, state in ((old, before), (new, after)) if state[-1] == "with"
        )
        sure = (changed or event) and whole and company and "and" not in old.gaps
        return update(Reason.REVERSED) if sure else doubt
    return doubt if before in _UNSETTLES.get(after, ()) else None
