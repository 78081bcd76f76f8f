"""Telling a user's lasting statements about themselves from the rest of what they type."""

import re

from user_memory.extraction import cues
from user_memory.extraction.secrets import has_secret
from user_memory.managers.context import OWN_BLOCK
from user_memory.text import sentences

_MAX_STATEMENT_CHARS = 600


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b{pattern}\b", re.IGNORECASE)


_NOT_THEIR_WORDS = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_QUOTATION = re.compile(
    r"""["“][^"“”]{0,2000}["”]|(?<!\w)['‘](?:[^'‘’]|\b['’]\b){0,2000}['’](?!\w)"""
)
_OPENERS = re.compile(rf"(?:[-*•]\s+|{cues.OPENERS}\b(?:[,:!.]+\s*|\s+(?=(?:i|my|we)\b)))*", re.I)
_ASKING = rf"(?:{cues.QUESTION_STARTS}|{cues.REQUEST_STARTS})\b"
_ASKS = re.compile(_ASKING, re.IGNORECASE)
_ASKS_LATER = re.compile(
    rf"(?:[,;:]|\s[-–—]|—)\s*(?:(?:so|and|but)\s+)?(?=(?:{cues.QUESTION_STARTS}\b.*\?|please|{cues.REQUEST_STARTS} (?:me|us)\b))"
    rf"|,? so (?={_ASKING})",
    re.IGNORECASE,
)
_SELF = _words("(?:i|my|we|our|me|mine)")
_SUBJECT = re.compile(rf"\b(?:i|we) (?:{cues.ADVERBS} )*", re.IGNORECASE)
_BE = re.compile(rf"(?:am|are|was|were|have been) (?:{cues.ADVERBS} )*", re.IGNORECASE)
_PAST = re.compile(
    rf"(?:have (?:{cues.ADVERBS} )*|did not )?(?:\w+(?<!e)ed|{cues.IRREGULAR_PAST})\b"
)
_FIRST_CLAUSE = re.compile(r"[,;]| (?:because|but|and|when|so|as|since) ")
_HYPOTHETICAL, _UNSURE = _words(cues.HYPOTHETICAL), _words(cues.UNSURE)
_REPORTED = re.compile(
    rf"\b{cues.REPORTING}\b(?!.*\bmy\b.* (?:is|are) ).*|^[\w ]{{1,30}}: i\b", re.I
)
_LASTING, _OCCASION = _words(cues.LASTING), _words(cues.OCCASION)
_TIED = _words(f"(?:{cues.ADDRESSING}|{cues.POINTING}|{cues.PASSING_TIME}|{cues.TASK_WORDS})")
_DISCOURSE, _PASSING = _words(cues.DISCOURSE_VERBS), _words(cues.PASSING_STATES)
_LIFE_EVENT, _DISTANT = _words(cues.LIFE_EVENTS), _words(cues.DISTANT_TIME)
_CONTRACTIONS = {"'m": " am", "'re": " are", "'ve": " have", "'ll": " will", "'d": " would"}
_CONTRACTIONS |= {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not"}
_CONTRACTION = re.compile("|".join(_CONTRACTIONS))


def lasting_statements(message: str) -> list[str]:
    """In the user's own words, without the greeting before or the request after."""
    text = _NOT_THEIR_WORDS.sub("", OWN_BLOCK.sub("", message)).strip()
    if _QUOTATION.fullmatch(text):  # the whole message, so it quotes nobody else
        text = text[1:-1]
    # Titles and names stay. A quotation that speaks in the first person is someone else's.
    text = _QUOTATION.sub(lambda quote: "\0" if _SELF.search(quote[0]) else quote[0], text)
    found = []
    for sentence in sentences(text):
        if len(sentence) > _MAX_STATEMENT_CHARS or "\0" in sentence or has_secret(sentence):
            continue
        if re.match(cues.SCENE_SETTING, sentence, re.IGNORECASE) or (
            sentence.endswith(":") and _REPORTED.search(sentence)
        ):
            break  # what follows is make-believe, or pasted
        opening = _OPENERS.match(sentence)
        statement = _ASKS_LATER.split(sentence[opening.end() if opening else 0 :], maxsplit=1)[0]
        if _is_lasting(statement):
            found.append(statement)
    return list(dict.fromkeys(found))


def _is_lasting(statement: str) -> bool:
    if re.search(cues.CHINESE_STATEMENT, statement):
        return not re.search(cues.CHINESE_OTHER, statement)
    text = _CONTRACTION.sub(lambda m: _CONTRACTIONS[m[0]], statement.lower().replace("’", "'"))
    clause = _FIRST_CLAUSE.split(text)[0]
    if "?" in text or not _SELF.search(text) or len(text.split()) < 3:
        return False
    if _HYPOTHETICAL.search(clause) or _UNSURE.search(clause) or _REPORTED.search(clause):
        return False
    if _ASKS.match(text) and not re.search(r"\b(?:is|are) my\b|call me", text[3:]):
        return False
    if _LASTING.search(text):
        return True
    if _TIED.search(text):
        return False
    subject = _SUBJECT.search(text)
    if text.startswith(("my ", "our ")) or subject is None:
        return bool(re.search(r"^(?:\w+ of )?(?:my|our) |\b(?:is|are) (?:not )?my |to me\b", text))
    predicate = text[subject.end() :]
    if re.match(
        r"(?:\w+ ){1,2}(?:it|that|them|one)\b(?! (?:when|hard|difficult|easier))", predicate
    ):
        return False  # about something that only this conversation names
    if (be := _BE.match(predicate)) and _PASSING.match(predicate, be.end()):
        return False
    if _PAST.match(predicate):
        event = _LIFE_EVENT.match(re.sub(r"^have (?:just )?", "", predicate))
        return bool(
            event or _DISTANT.search(text) or re.match(r"have (?:not )?(?:been|had)", predicate)
        )
    return not _DISCOURSE.match(predicate)


def is_occasion(text: str) -> bool:
    """Whether a memory is about one event or plan, rather than about who the user is."""
    return bool(_OCCASION.search(text))
