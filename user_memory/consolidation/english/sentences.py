"""Splits a sentence into its clauses."""

from collections.abc import Iterator

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.lexicon import Form
from user_memory.consolidation.english.tokens import Token
from user_memory.consolidation.english.verbs import find_verb, is_auxiliary, is_finite

_MARKERS = ("filler", "degree", "news", "change", "correction", "replacement", "addition")


def parts(sentence: list[Token]) -> Iterator[list[Token]]:
    """Split where a comma or a conjunction has a statement on either side."""
    start = 0
    for index, token in enumerate(sentence):
        if token.role not in ("comma", "conjunction") or token.word == "or" or index <= start:
            continue
        left = [t for t in sentence[start:index] if t.role not in _MARKERS]
        right = _until_break(sentence[index + 1 : index + 12])
        governed = any(t.word in lexicon.SUBORDINATORS or t.verb in lexicon.INTENTS for t in left)
        if not left or (governed and token.word not in ("but", "because")):
            continue
        if not _opens_clause(right, left):
            continue
        # Without a verb on the left, "Tom, my brother, is ..." has only now reached its own.
        apposed = token.role == "comma" and right[0].verb == "be"
        if find_verb(left) is not None or not (left[0].role or apposed):
            yield sentence[start:index]
            start = index + 1
    yield sentence[start:]


def _until_break(tokens: list[Token]) -> list[Token]:
    kept: list[Token] = []
    for token in tokens:
        if token.role in ("comma", "conjunction") and kept:
            break
        if token.role not in (*_MARKERS, "comma", "conjunction"):
            kept.append(token)
    return kept


def _opens_clause(right: list[Token], left: list[Token]) -> bool:
    if not right or right[0].word in lexicon.SUBORDINATORS:
        return False
    first = right[0]
    if first.role == "self" or first.word in ("can", *lexicon.MODALS):
        return True
    if first.role == "negation":
        forms = (Form.NONE,) if left[0].form is Form.PAST else (Form.NONE, Form.ING)
        return len(right) > 1 and right[1].form not in forms
    if first.verb == "do" and right[1:] and right[1].role == "negation":
        return True
    if is_finite(first):
        return len(right) > 1 or first.lemma not in lexicon.SEVERAL
    if first.form is Form.BASE:
        shared = any(t.word == "to" or t.role == "negation" or t.word == "formerly" for t in left)
        return left[0].role == "self" and len(right) > 1 and not shared
    if first.form is Form.ING:
        return len(right) > 1 and left[0].verb in lexicon.ENDINGS
    has_own_verb = any(is_auxiliary(t) or t.form is Form.PRESENT for t in right[1:-1])
    stated = find_verb(left) is not None or any(t.role == "colon" for t in left)
    return stated and (has_own_verb or any(t.role == "colon" for t in right))
