"""Whether a newer statement denies an older one, or puts an opposite state in its place."""

from collections import defaultdict

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.statements import Statement, read, root
from user_memory.consolidation.english.syntax import Change, Clause, Mood, Phrase
from user_memory.consolidation.english.tokens import Shape
from user_memory.consolidation.values import brand
from user_memory.consolidation.verdict import Reason, Verdict, update

State = tuple[str, ...]


def states(statement: Statement) -> list[State]:
    """The beginnings of the statement that the tables know as states, with "wife is" among them."""
    clause = statement.clause
    if clause.negated or clause.mood is Mood.UNREAL:
        return []
    return [state for state in _beginnings(statement) if state in _KNOWN]


def opposites(state: State) -> set[State]:
    return _EXCLUDED.get(state, set()) | _ENDED.get(state, set())


def _state(statement: Statement) -> State:
    clause = statement.clause
    past = ("past",) if clause.mood is Mood.PAST else ()
    return (*past, clause.verb, *(t for t in statement.predicate if t != clause.verb))


def _beginnings(statement: Statement) -> list[State]:
    whole = _state(statement)
    owned = [("own", *statement.subject)] if statement.claims and statement.subject else []
    return [whole[:size] for size in range(1, min(len(whole), 5) + 1)] + owned


def _parse(wording: str) -> State:
    statement = read(wording)[0]
    return ("own", *statement.subject) if statement.subject else _state(statement)


def _tables() -> tuple[dict[State, set[State]], dict[State, set[State]]]:
    excluded: dict[State, set[State]] = defaultdict(set)
    for line in lexicon.EXCLUSIVE_STATES:
        group = set(map(_parse, line))
        for state in group:
            excluded[state] |= group - {state}
    ended = {_parse(new): set(map(_parse, old)) for new, old in lexicon.ENDED_STATES.items()}
    return dict(excluded), ended


_EXCLUDED, _ENDED = _tables()
_KNOWN = frozenset(_EXCLUDED).union(_ENDED, *_ENDED.values())


def opposite_state(old: Statement, new: Statement) -> Verdict | None:
    if new.clause.additive or old.clause.mood is not Mood.NOW:
        return None
    for after in states(new):
        for before in states(old):
            if old.subject != new.subject and not (before[0] == "own" and not new.subject):
                continue
            rests = _state(old)[len(before) :], _state(new)[len(after) :]
            changed = new.clause.change >= Change.CHANGED
            if before in _EXCLUDED.get(after, ()):
                # "Engaged to Sam" is still a state; "remotely on Fridays" is a narrower one.
                partner = rests[1][:1] in (("to",), ("with",)) and not rests[0]
                if rests[0] == rests[1] or partner:
                    return update(Reason.NEW_VALUE)
                if changed:
                    return update(Reason.MAYBE_CHANGED, sure=False)
            if before in _ENDED.get(after, ()):
                whole = not rests[1] or after[0] in ("marry", "date", "work", "past")
                whole = whole or after[-1] == "with"
                sure = (changed or after[0] == "past") and whole and "and" not in old.gaps
                return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)
    return None


def denial(old: Statement, new: Statement) -> Verdict | None:
    a, b = old.clause, new.clause
    if b.mood is Mood.UNREAL and a.mood is not Mood.UNREAL:
        return None
    if b.modals == ["formerly"] and a.mood is Mood.NOW and not (a.negated or b.negated):
        rest = tuple(term for term in new.terms if term != "formerly")
        return update(Reason.REVERSED) if rest == old.terms and a.verb == b.verb else None
    if a.negated == b.negated:
        return None
    if b.ending:
        return _ending(old, new)
    if a.ending:
        resumed = b.verb in lexicon.ENDINGS[a.ending] and b.mood is Mood.NOW and b.change
        if resumed and old.subject == new.subject and a.object.lemmas == b.object.lemmas:
            return update(Reason.REVERSED, sure=a.ending in ("quit", "stop") and not b.phrases[1:])
        return None
    if a.mood is not b.mood:
        return None
    if _claims(old) and _claims(old) == _claims(new):
        return update(Reason.REVERSED)
    if old.subject != new.subject:
        return None
    if a.verb != b.verb and not (
        {a.verb, b.verb} == {"be", "have"} and old.words & set(lexicon.ROOTS.values())
    ):
        return None
    # Being able to drive is not driving, but being unable to rules it out.
    able = "can" in a.modals, "can" in b.modals
    if [m for m in a.modals if m != "can"] != [m for m in b.modals if m != "can"]:
        return None
    if able[0] != able[1] and not (b.change or able[a.negated is False]):
        return None
    before, after = (tuple(t for t in s.predicate if t not in ("can", "to")) for s in (old, new))
    if before == after or (len(before) <= 3 and sorted(before) == sorted(after)):
        return update(Reason.REVERSED, sure=a.mood is not Mood.PAST or b.change is Change.CORRECTED)
    return _wider_denial(old, new, before, after)


def _claims(statement: Statement) -> set[tuple[object, ...]]:
    return {(c.attribute, c.qualifiers, c.value.lemmas) for c in statement.claims}


def _wider_denial(
    old: Statement, new: Statement, before: tuple[str, ...], after: tuple[str, ...]
) -> Verdict | None:
    """One of the two says more: "runs 5 km a day", then "no longer runs"."""
    a, b = old.clause, new.clause
    changed = b.change >= Change.CHANGED
    if a.negated:
        # "Doesn't eat fish", then "eats fish twice a week". An exception is not a reversal.
        if not set(before) < set(after) or a.mood is not Mood.NOW:
            return None
        bare = not a.phrases and (not b.object.words or b.object.link or _is_amount(b.object))
        direct = a.object.lemmas == b.object.lemmas or bare
        if b.change or (direct and a.verb != "like"):
            sure = bool(b.change and direct) or (a.verb == "have" and _covers(a.object, b.object))
            return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)
        return None
    if not set(after) < set(before) or a.mood is Mood.PAST:
        return None
    if b.phrases:
        covered = _covers(b.object, a.object) and b.object.link == a.object.link
    else:
        covered = not a.object.words or bool(a.object.link) or _is_amount(a.object)
        covered = covered or a.verb in ("smoke", "drive", "rent") or "every" in a.object.lemmas
    sure = changed and covered and not _is_list(a)
    if not (changed or covered or _is_list(a)):
        return None
    return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)


def _ending(old: Statement, new: Statement) -> Verdict | None:
    """ "Sold the bike" ends having or riding it, but not liking it."""
    a, b = old.clause, new.clause
    gone = b.object
    wanted = set(map(root, gone.lemmas))
    if a.mood is Mood.PAST and a.verb not in ("buy", "adopt", "join", "start", "book"):
        return None
    if old.subject != new.subject:
        # "The wedding is in May", then "the wedding was cancelled".
        own = not new.subject and wanted == set(old.subject) - {"name"} and a.verb == "be"
        if own and b.ending in ("cancel", "sell", "die"):
            sure = b.ending != "die" and not b.phrases[1:]
            return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)
        if new.subject or not old.claims or old.people:
            return None
    gone = gone._replace(
        tokens=tuple(t for t in gone.tokens if t.lemma not in _HOLDINGS) or gone.tokens
    )
    phrase = next((p for p in a.phrases if set(gone.lemmas) <= set(p.lemmas)), None)
    if phrase is None:
        return None
    fits = a.verb in lexicon.ENDINGS[b.ending] or (a.verb == "be" and bool(old.claims))
    if not fits and a.verb in ("like", "fear", "know", "speak"):
        return None
    central = (
        phrase is a.object or phrase.link == "named" or any(c.value is phrase for c in old.claims)
    )
    if a.verb == "be":
        central = central and (bool(old.claims) or phrase.link in ("in", "on", "at"))
    narrower = {root(w) for p in b.phrases[1:] for w in p.lemmas} - old.words
    if b.ending in ("sell", "die", "rehome") and not any(map(_is_restriction, b.phrases[1:])):
        narrower = set()
    one_of_several = gone.determiner == "a" or (
        _is_amount(phrase) and b.ending not in ("quit", "stop")
    )
    sure = fits and central and _covers(gone, phrase) and a.mood is Mood.NOW
    sure = sure and not (narrower or one_of_several or _is_list(a))
    if b.ending == "die":
        sure = sure and not lexicon.PETS.isdisjoint(old.words)
    if b.ending == "leave":
        sure = sure and (
            gone.words[-1].name or gone.lemmas[-1] in ("team", "club", "band", "choir")
        )
    return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)


_HOLDINGS = frozenset({"subscription", "membership", "account"})


def _is_restriction(phrase: Phrase) -> bool:
    return phrase.link not in ("to", "for", "after") and not phrase.tokens[-1:] == ()


def _covers(general: Phrase, specific: Phrase) -> bool:
    """Whether denying one denies the other. Oat milk is not milk, but the red bike is the bike."""
    wanted = [root(lemma) for lemma in general.lemmas]
    words = [t for t in specific.words if t.lemma not in _HOLDINGS or t.lemma in general.lemmas]
    if not wanted or any(token.role == "of" for token in specific.tokens):
        return general.lemmas == specific.lemmas
    others = [token for token in words if root(token.lemma) not in wanted]
    if len(others) != len(words) - len(wanted):
        return False
    headed = root(words[-1].lemma) == wanted[-1]
    measures = all(
        token.shape is not Shape.WORD or token.lemma in ("mg", "mcg", "ml") for token in others
    )
    model = general.words[0].name and brand(specific.words) != ""
    return measures or model or (headed and general.determiner == "the")


def _is_amount(phrase: Phrase) -> bool:
    return bool(phrase.words) and phrase.words[0].shape is Shape.NUMBER and phrase.lemmas[0] != "1"


def _is_list(clause: Clause) -> bool:
    return any(t.role in ("conjunction", "comma") for p in clause.phrases for t in p.tokens[:-1])
