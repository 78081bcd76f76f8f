"""Whether a newer statement denies an older one, ends it, or takes a denial back."""

from dataclasses import replace

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.clause import Change, Clause, Mood, Phrase
from user_memory.consolidation.english.statements import Statement, root
from user_memory.consolidation.english.tokens import Shape
from user_memory.consolidation.values import brand, is_list
from user_memory.consolidation.verdict import Reason, Verdict, update

_OBTAINING = ("have", "buy", "get", "adopt")


def denial(old: Statement, new: Statement) -> Verdict | None:
    a, b = old.clause, new.clause
    if b.modals == ["formerly"] and a.mood is Mood.NOW and not (a.negated or b.negated):
        rest = tuple(term for term in new.terms if term != "formerly")
        return _reversed(sure=True) if rest == old.terms and a.verb == b.verb else None
    if a.negated == b.negated or (b.mood is Mood.UNREAL and a.mood is not Mood.UNREAL):
        return None
    if b.ending:
        return _ending(old, new)
    if _claims(old) and _claims(old) == _claims(new) and a.mood is b.mood:
        return _reversed(sure=True)
    if old.subject != new.subject:
        return None
    if a.ending:
        resumed = b.change and b.mood is Mood.NOW and b.verb in lexicon.ENDINGS[a.ending]
        if resumed and a.object.lemmas == b.object.lemmas:
            return _reversed(sure=a.ending in ("quit", "stop") and len(b.phrases) == 1)
        return None
    if a.negated and a.verb == "have" and a.mood is Mood.NOW and b.verb in _OBTAINING:
        return _obtained(a, b)
    if a.mood is not b.mood or not _same_verb(old, new):
        return None
    before, after = (
        tuple(t for t in s.predicate if t not in ("can", "to", a.verb, b.verb)) for s in (old, new)
    )
    if before == after or (a.verb != b.verb and sorted(before) == sorted(after)):
        if a.mood is Mood.PAST:
            return _reversed(sure=b.change >= Change.CORRECTED)
        return _reversed(
            sure=not {a.verb, b.verb} < lexicon.USING or a.verb == b.verb or bool(b.change)
        )
    if a.mood is Mood.PAST:
        return None
    if b.negated and len(before) == 1 and after == (lexicon.BROADER.get(before[0]),):
        return _reversed(sure=b.change >= Change.CHANGED)
    if a.negated:
        return _taken_up(a, b) if set(before) < set(after) else None
    return _given_up(a, b) if set(after) < set(before) else None


def _reversed(*, sure: bool) -> Verdict:
    return update(Reason.REVERSED if sure else Reason.MAYBE_CHANGED, sure=sure)


def _claims(statement: Statement) -> set[tuple[object, ...]]:
    return {(claim.attribute, claim.qualifiers, claim.value.lemmas) for claim in statement.claims}


def _same_verb(old: Statement, new: Statement) -> bool:
    a, b = old.clause, new.clause
    if set(a.modals) - {"can"} != set(b.modals) - {"can"}:
        return False
    denied, affirmed = (a, b) if a.negated else (b, a)
    if "can" in affirmed.modals and "can" not in denied.modals and not b.change:
        return False  # One may be able to drive, and not drive.
    if {a.verb, b.verb} == {"be", "have"}:
        return any(token.lemma in lexicon.ROOTS for token in old.tokens + new.tokens)
    return a.verb == b.verb or {a.verb, b.verb} <= lexicon.USING


def _obtained(old: Clause, new: Clause) -> Verdict | None:
    """ "Has no pets", then "adopted a dog"."""
    if (
        not new.object.words
        or not old.object.words
        or (new.verb == "have" and new.mood is Mood.PAST)
    ):
        return None
    head = new.object.lemmas[-1]
    wanted = old.object.lemmas
    if wanted not in ((head,), (lexicon.BROADER.get(head),), new.object.lemmas):
        return None
    # A toy car is no car, and a car bought for a daughter is not one's own.
    modified = [t for t in new.object.words if t.lemma not in wanted and t.lemma != head]
    plain = all(t.shape is not Shape.WORD or t.lemma in lexicon.DESCRIPTIONS for t in modified)
    extras = [[p.lemmas for p in c.phrases[1:] if p.link != "named"] for c in (old, new)]
    recent = all("last" in lemmas or "yesterday" in lemmas for lemmas in extras[1])
    return _reversed(sure=plain and (extras[0] == extras[1] or (recent and not extras[0])))


def _taken_up(old: Clause, new: Clause) -> Verdict | None:
    """ "Doesn't eat fish", then "now eats fish twice a week". An exception is no reversal."""
    direct = old.object.lemmas == new.object.lemmas or (not old.phrases and _has_no_object(new))
    if new.change or (direct and old.verb != "like"):
        return _reversed(sure=bool(new.change) and direct)
    return None


def _given_up(old: Clause, new: Clause) -> Verdict | None:
    """ "Runs 5 km a day", then "no longer runs"; but not "runs a bakery"."""
    if new.phrases:
        covered = _covers(new.object, old.object) and new.object.link == old.object.link
    else:
        covered = _has_no_object(old) or old.verb in ("smoke", "drive", "rent")
    changed, listed = new.change >= Change.CHANGED, any(map(is_list, old.phrases))
    if not (changed or covered or listed):
        return None
    return _reversed(sure=changed and covered and not listed)


def _has_no_object(clause: Clause) -> bool:
    first = clause.object
    return not first.words or bool(first.link) or _is_amount(first) or "every" in first.lemmas


def _ending(old: Statement, new: Statement) -> Verdict | None:
    """ "Sold the bike" ends having or riding it, but not liking it."""
    a, b = old.clause, new.clause
    if (a.mood is Mood.PAST and not a.change) or a.verb in lexicon.ATTITUDES:
        return None
    about_it = a.verb == "be" and set(map(root, b.object.lemmas)) == set(old.subject) & old.words
    if about_it and not new.subject and b.ending != "leave":
        # "The wedding is in May", then "the wedding was cancelled".
        return _reversed(sure=b.ending in ("cancel", "sell") and len(b.phrases) == 1)
    if old.subject != new.subject and (new.subject or not old.claims or _of_another(old)):
        return None
    if b.ending == "recover" and set(map(root, b.object.lemmas)) == old.words:
        return _reversed(sure=a.mood is Mood.NOW)
    if b.ending == "die" and set(b.object.lemmas) <= old.words and a.verb == "have":
        pet = not lexicon.PETS.isdisjoint(a.object.lemmas[-1:]) and a.object.determiner == "a"
        return _reversed(sure=pet and not any(map(is_list, a.phrases)))
    kept = tuple(token for token in b.object.tokens if token.lemma not in lexicon.HOLDINGS)
    gone = replace(b.object, tokens=kept or b.object.tokens)
    held = next((p for p in a.phrases if set(gone.lemmas) <= set(p.lemmas)), None)
    if held is None or not gone.words:
        return None
    return _reversed(sure=_is_ended_by(old, held, b.ending) and _ends_wholly(old, new, held, gone))


def _of_another(statement: Statement) -> bool:
    return any(claim.qualifiers - lexicon.SELECTORS for claim in statement.claims)


def _is_ended_by(old: Statement, held: Phrase, ending: str) -> bool:
    clause = old.clause
    if clause.mood is Mood.PAST or ending == "die":
        return False
    if any(claim.value is held for claim in old.claims):
        return clause.verb == "be" or clause.verb in lexicon.ENDINGS[ending]
    if clause.verb == "be":
        return held is clause.object and held.link in ("in", "on", "at") and ending != "sell"
    central = held is clause.object or (_is_amount(clause.object) and ending == "clear")
    return central and clause.verb in lexicon.ENDINGS[ending]


def _ends_wholly(old: Statement, new: Statement, held: Phrase, gone: Phrase) -> bool:
    """Not so for "quit coffee after 2pm", "sold a car" or "left the house"."""
    ending = new.clause.ending
    limits = [p for p in new.clause.phrases[1:] if ending != "sell" or p.link not in ("to", "for")]
    if any(not old.words.issuperset(map(root, phrase.lemmas)) for phrase in limits):
        return False
    if gone.determiner == "a" or old.words.isdisjoint(
        lexicon.ENDINGS_ONLY_OF.get(ending, old.words)
    ):
        return False
    if _is_amount(held) and ending not in ("quit", "stop", "clear"):
        return False
    if ending == "leave" and not (gone.words[-1].name or gone.lemmas[-1] in lexicon.GROUPS):
        return False
    return _covers(gone, held) and not any(map(is_list, old.clause.phrases))


def _covers(general: Phrase, specific: Phrase) -> bool:
    """Whether denying one denies the other. Oat milk is not milk, but the red bike is the bike."""
    wanted = [root(lemma) for lemma in general.lemmas]
    words = [t for t in specific.words if t.lemma not in lexicon.HOLDINGS - set(general.lemmas)]
    if not wanted or not words or any(token.role == "of" for token in specific.tokens):
        return general.lemmas == specific.lemmas
    others = [token for token in words if root(token.lemma) not in wanted]
    if len(others) != len(words) - len(wanted):
        return False
    measures = all(
        token.shape is not Shape.WORD or token.lemma in lexicon.UNITS for token in others
    )
    model = general.words[0].name and bool(brand(specific.words))
    definite = general.determiner == "the" and root(words[-1].lemma) == wanted[-1]
    return measures or model or definite


def _is_amount(phrase: Phrase) -> bool:
    return bool(phrase.words) and phrase.words[0].shape is Shape.NUMBER and phrase.lemmas[0] != "1"
