"""Whether a newer statement gives another value for what an older one states."""

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.claims import Claim, Holds, is_named
from user_memory.consolidation.english.statements import Statement, root
from user_memory.consolidation.english.syntax import Change, Mood
from user_memory.consolidation.english.tokens import Shape, Token
from user_memory.consolidation.sameness import difference
from user_memory.consolidation.values import Rivalry, brand, kind, rivalry
from user_memory.consolidation.verdict import Reason, Verdict, strongest, update

_MEASURES = frozenset({"number", "ordinal", "time", "date", "weekday", "digits", "code"})


def new_value(old: Statement, new: Statement) -> Verdict | None:
    a, b = old.clause, new.clause
    if a.negated or b.negated or b.additive or a.mood is not b.mood:
        return None
    if a.mood is Mood.PAST and b.change < Change.CORRECTED and "born" not in old.words:
        return None
    if old.claims and new.claims:
        attributes = {claim.attribute for claim in old.claims}
        if any(claim.attribute in attributes for claim in new.claims):
            return _by_claims(old, new) or (_by_substitution(old, new) if old.asides else None)
    return strongest(_by_replacement(old, new), _by_substitution(old, new))


def _by_claims(old: Statement, new: Statement) -> Verdict | None:
    verdicts = []
    untouched = False
    for claim in old.claims:
        rival = next((other for other in new.claims if other.attribute == claim.attribute), None)
        if rival is None:
            untouched = True
        elif verdict := _of_claim(claim, rival, old, new):
            verdicts.append(verdict)
    verdict = strongest(*verdicts)
    return verdict.doubted(Reason.PARTLY_CHANGED) if verdict and untouched else verdict


def _of_claim(claim: Claim, rival: Claim, old: Statement, new: Statement) -> Verdict | None:
    change = new.clause.change
    differing = claim.qualifiers ^ rival.qualifiers
    nested = claim.qualifiers <= rival.qualifiers or rival.qualifiers <= claim.qualifiers
    harmless = differing <= {"every", "year"} and claim.attribute == "salary"
    harmless |= differing <= {"every", "month"} and claim.attribute == "rent"
    harmless |= (
        bool(change) and nested and _is_circumstance(rival.qualifiers - claim.qualifiers, new)
    )
    if (
        old.people != new.people
        and differing
        or (differing and not (harmless or nested and change))
    ):
        return None
    rivals = rivalry(claim, rival)
    if rivals is Rivalry.NONE:
        return None
    named = bool(new.clause.replaced.lemmas) and set(new.clause.replaced.lemmas) <= set(
        claim.value.lemmas
    )
    holds = {claim.holds, rival.holds}
    if Holds.MANY in holds and not named:
        changed = change >= Change.CHANGED
        sure = changed and rivals is Rivalry.CERTAIN and kind(rival.value.words) in _MEASURES
        if changed or kind(rival.value.words) in _MEASURES and old.clause.explicit:
            return update(
                Reason.NEW_NUMBER if sure else Reason.MAYBE_VALUE, claim.attribute, sure=sure
            )
        return None
    measured = old.clause.explicit and kind(rival.value.words[:1]) in _MEASURES
    if change or named:
        sure = named or rivals in (Rivalry.CERTAIN, Rivalry.LIKELY)
    else:
        sure = rivals is Rivalry.CERTAIN and (holds == {Holds.ONE} or measured)
        sure = sure and not (measured and Holds.USUALLY_ONE in holds and claim.literal)
    if differing and not harmless:
        return update(Reason.PARTLY_CHANGED, claim.attribute, sure=False)
    if not sure and not change and rivals is Rivalry.POSSIBLE and not claim.literal:
        return None
    return update(Reason.NEW_VALUE if sure else Reason.MAYBE_VALUE, claim.attribute, sure=sure)


def _is_circumstance(words: frozenset[str], new: Statement) -> bool:
    """ "Moved to Leeds for work" is a move, and "moved to Leeds for the summer" a stay."""
    extras = {lemma for phrase in new.clause.phrases[1:] for lemma in (phrase.link, *phrase.lemmas)}
    passing = not words.isdisjoint(lexicon.PERIODS | lexicon.SUBORDINATORS | lexicon.SIDELINES)
    past = not words.isdisjoint(
        {"child", "teenager", "until", "before", "during", "once", "sometimes"}
    )
    return bool(words) and words <= extras and new.clause.verb == "live" and not (passing or past)


def _by_replacement(old: Statement, new: Statement) -> Verdict | None:
    """ "Switched from Vim to Helix", "switched to Helix", "tea instead of coffee"."""
    a, b = old.clause, new.clause
    if not (b.switched or b.replaced.words) or a.mood is not Mood.NOW or not a.object.words:
        return None
    attribute = a.verb == "be" and bool(old.claims) and not old.people and not new.subject
    if (old.subject != new.subject and not attribute) or (a.verb != b.verb and not b.switched):
        return None
    held = a.object.words
    if set(a.object.lemmas) == set(b.object.lemmas):
        return None
    if b.replaced.words:
        found = [p for p in a.phrases if set(b.replaced.lemmas) <= set(p.lemmas)]
        if not found:
            return None
        held = found[0].words
        extra = {token.lemma for token in held} - set(b.replaced.lemmas) - set(b.object.lemmas)
        sure = not extra or all(t.name or t.shape is not Shape.WORD for t in held)
    else:
        sort = kind(held) or brand(held)
        sure = bool(sort) and sort == (kind(b.object.words) or brand(b.object.words))
        head = held[-1].lemma == b.object.lemmas[-1] if b.object.words else False
        purpose = bool(a.phrases[1:]) and _extras(old) == _extras(new)
        sure = sure or head or (purpose and is_named(a.object) and is_named(b.object))
        sure = sure or (
            bool(sort) and b.object.words and sort == lexicon.KINDS.get(b.object.lemmas[0])
        )
        if not sure:
            return None
    listed = any(token.role == "conjunction" for phrase in a.phrases for token in phrase.tokens)
    narrower = _extras(new) - old.words
    feeling = a.verb in ("like", "know", "speak", "fear", "collect", "teach", "want") and b.switched
    condition = a.verb in ("be", "have") and not old.claims and not brand(held)
    broader = bool(_extras(old) - _extras(new) - {t.lemma for t in held}) and not b.replaced.words
    sure = bool(sure) and not (listed or narrower or feeling or condition or broader)
    return update(Reason.REPLACED if sure else Reason.MAYBE_CHANGED, sure=sure)


def _extras(statement: Statement) -> set[str]:
    return {root(lemma) for phrase in statement.clause.phrases[1:] for lemma in phrase.lemmas}


def _by_substitution(old: Statement, new: Statement) -> Verdict | None:
    """The same sentence with one part exchanged."""
    a, b = old.clause, new.clause
    if old.subject != new.subject or a.verb != b.verb or a.modals != b.modals:
        return None
    if a.verb == "prefer" and (verdict := _of_preference(old, new)):
        return verdict
    left, right = difference(old.terms, new.terms)
    before, after = old.tokens[left], new.tokens[right]
    if not before and len(after) == 1 and a.verb == "have" and a.object.determiner == "a":
        counted = after[0].shape is Shape.NUMBER and left.start == len(old.subject)
        if counted and after[0].lemma != "1" and b.object.determiner != "a":
            return update(Reason.NEW_NUMBER, sure=bool(b.change))
    if not before or not after or max(len(before), len(after)) > 4:
        return None
    sort = kind(before) or brand(before)
    sort = sort if sort == (kind(after) or brand(after)) else ""
    phrase = next((p for p in a.phrases if before[0] in p.tokens), a.object)
    if {kind(before), kind(after)} <= _MEASURES:
        return _of_measure(old, new, left, sort)
    changed = b.change >= Change.CHANGED
    if phrase is not a.object:
        # Usually a qualifier: "on short flights", "on long flights".
        chosen = phrase.link in ("by", "in", "with") and sort in (
            "channel",
            "language",
            "transport",
        )
        if chosen and a.verb in ("prefer", "want", "reply") and phrase is a.phrases[-1]:
            return update(Reason.NEW_VALUE)
        sure = changed and bool(sort) and a.verb not in lexicon.MANY_VERBS
        return (
            update(Reason.NEW_VALUE if sure else Reason.MAYBE_CHANGED, sure=sure)
            if changed
            else None
        )
    return _of_object(old, new, before, after, sort)


def _of_object(
    old: Statement, new: Statement, before: tuple[Token, ...], after: tuple[Token, ...], sort: str
) -> Verdict | None:
    a, b = old.clause, new.clause
    changed = b.change >= Change.CHANGED
    setting = sort in lexicon.SETTINGS
    shared = len(a.object.words) > len(before) or bool(a.phrases[1:])
    names = all(token.name for token in before + after)
    if a.mood is not Mood.NOW:
        return update(Reason.MAYBE_CHANGED, sure=False) if changed else None
    if a.verb in lexicon.CHOOSING or a.verb == "commute":
        sure = (bool(sort) and (changed or a.verb != "commute")) or (changed and shared)
        doubt = changed or shared or bool(sort) or names or len(before) == len(after) == 1
    elif a.verb == "be":
        sure = (
            bool(sort) and sort not in ("language", "nationality") and bool(old.subject or changed)
        )
        sure = sure and (changed or setting) or (changed and shared and bool(sort))
        doubt = changed or bool(sort and old.subject) or sort == "level"
    elif a.verb in lexicon.MANY_VERBS:
        sure = setting and shared and (changed or a.verb in ("want", "keep"))
        sure = sure or (b.change is Change.CORRECTED and bool(sort))
        doubt = changed or setting or (a.verb == "have" and sort in ("phone", "laptop"))
    else:
        purpose = bool(a.phrases[1:]) and names
        sure = (setting and a.verb == "use") or (changed and (bool(sort) or purpose))
        sure = sure or (changed and names and bool(a.object.link))
        doubt = (
            changed or purpose or (bool(sort) and a.verb == "use") or a.verb in ("study", "support")
        )
    if not (sure or doubt):
        return None
    return update(Reason.NEW_VALUE if sure else Reason.MAYBE_VALUE, sure=sure)


def _of_preference(old: Statement, new: Statement) -> Verdict | None:
    """ "Prefers A over B" is ended by "prefers B", with or without "over A"."""
    a, b = old.clause, new.clause
    for first, second in ((a, b), (b, a)):
        loser = next((p for p in first.phrases[1:2] if p.link in ("over", "to")), None)
        if loser and loser.lemmas and loser.lemmas[0] == next(iter(second.object.lemmas), ""):
            others = second.phrases[1:]
            if others and others[0].link in ("over", "to"):
                if others[0].lemmas[:1] != first.object.lemmas[:1]:
                    return None
                others = others[1:]
            if [p.lemmas for p in others] == [p.lemmas for p in first.phrases[2:]]:
                differs = first.object.lemmas[:1] != second.object.lemmas[:1]
                return update(Reason.REVERSED) if differs else None
    return None


def _of_measure(old: Statement, new: Statement, span: slice, sort: str) -> Verdict | None:
    """A changed number is an update, unless it tells two things apart: "order 7731"."""
    a, b = old.clause, new.clause
    token = old.tokens[span.start]
    phrase = next((p for p in a.phrases if token in p.tokens), a.object)
    words = phrase.words
    position = words.index(token) if token in words else 0
    previous = words[position - 1].lemma if position else ""
    following = words[position + span.stop - span.start :]
    one_of_many = any(p.determiner == "a" for p in a.phrases[: a.phrases.index(phrase) + 1])
    if b.change >= Change.CHANGED:
        return update(Reason.NEW_NUMBER, sure=bool(sort) and (not one_of_many or a.verb != "have"))
    if a.verb == "like" or (one_of_many and a.verb == "have" and phrase is not a.object):
        return None
    labelled = previous in lexicon.LABELS or (
        sort == "ordinal" and bool(following) and following[0].lemma in lexicon.LABELS | {"year"}
    )
    if a.verb == "be" and old.subject:
        several = not lexicon.SEVERAL.isdisjoint(old.subject) or old.clause.subject[0].word == "a"
        sure = a.explicit and not several and (phrase is a.object or a.object.lemmas == ("due",))
        sure = sure or (a.explicit and not several and sort in ("time", "number") and not previous)
    elif sort == "number" and following and not following[0].name:
        year = len(token.lemma) == 4 and token.lemma[:2] in ("19", "20") and token.word.isdigit()
        amount = following[0].lemma in ("dollar", "pound", "euro")
        bounded = phrase.link in ("under", "over", "after", "before", "within", "when", "if")
        sure = not (one_of_many or year or bounded) or (amount and phrase.link == "of")
        sure = sure and (labelled or not previous or following[0].lemma in ("mg", "times", "time"))
        sure = sure and "old" not in phrase.lemmas
    elif sort in ("time", "date", "weekday"):
        sure = a.verb in lexicon.TIMED and (sort == "time" or bool(old.subject)) and not one_of_many
        sure = sure and (a.verb != "eat" or not a.object.link) and a.verb != "pay"
        if not sure and sort == "weekday" and a.verb != "be":
            return None
    else:
        sure = labelled and not one_of_many
    sure = (
        sure
        and bool(sort)
        and a.mood is not Mood.UNREAL
        or (sure and a.verb in ("plan", "want") and sort == "number")
    )
    return update(Reason.NEW_NUMBER if sure else Reason.MAYBE_VALUE, sure=sure)
