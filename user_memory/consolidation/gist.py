"""Whether two statements of different build are made of the same stems, with the same parts."""

from itertools import pairwise

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.guesses import stem
from user_memory.consolidation.english.statements import Statement, root
from user_memory.consolidation.english.tokens import Shape


def same_gist(old: Statement, new: Statement) -> bool:
    """ "Is a certified diver" and "has a diving certification".

    Within one build, a small difference is a meaningful one: liking fish is not liking fishing.
    """
    if len(old.gist) < 2 or len(old.gist) != len(new.gist) or set(old.gist) != set(new.gist):
        return False
    a, b = old.clause, new.clause
    if a.ending != b.ending or old.people != new.people or _particulars(old) != _particulars(new):
        return False
    if _actor(old) != _actor(new):
        return False
    if a.verb == b.verb and bool(old.subject) == bool(new.subject):
        differing = old.words ^ new.words
        counted = differing == {"person"} and bool(_particulars(old))  # "A team of 12 people".
        implied = len(differing) == 1 and differing <= lexicon.IMPLIED
        return old.gist == new.gist and (counted or implied)
    return not (_has_other(old, new) or _has_other(new, old) or _is_and_has(old, new))


def _particulars(statement: Statement) -> list[str]:
    """Its numbers and directions in order, since "from A to B" is not "from B to A"."""
    tokens = statement.tokens
    numbers = [token.lemma for token in tokens if token.shape is not Shape.WORD]
    directed = [
        f"{token.lemma} {following.lemma}"
        for token, following in pairwise(tokens)
        if token.role == "preposition" and token.lemma in statement.gist
    ]
    return numbers + directed


def _actor(statement: Statement) -> tuple[str, ...]:
    """Who does it, where the verb has an object that could as well have been the subject."""
    clause = statement.clause
    named = sum(token.name for token in statement.tokens) > 1 or clause.verb not in lexicon.TIMED
    return statement.subject if clause.verb != "be" and named else ()


def _has_other(having: Statement, doing: Statement) -> bool:
    """Having a subscription is subscribing, but having a teacher is not teaching."""
    clause, verb = having.clause, doing.clause.verb
    if clause.verb != "have" and clause.verb not in lexicon.EMPTY_VERBS:
        return False
    head = clause.object.lemmas[-1] if clause.object.lemmas else ""
    if head in lexicon.PEOPLE or head in lexicon.JOBS or head.endswith("er"):
        return True
    full = verb not in ("be", "have") and verb not in lexicon.EMPTY_VERBS
    return clause.verb == "have" and full and stem(root(head)) != stem(verb)


def _is_and_has(old: Statement, new: Statement) -> bool:
    """Being in a rock band is not having one, though being certified is having a certificate."""
    verbs = {old.clause.verb, new.clause.verb}
    empty = all(verb in ("be", "have") or verb in lexicon.EMPTY_VERBS for verb in verbs)
    return empty and old.words == new.words and old.subject == new.subject
