"""A text without the differences that never matter: case, spacing and punctuation."""

import re
import unicodedata

from user_memory.consolidation.english.lexicon import noun

_MARKS = r"""[.,;:!?'"()\[\]{}…“”‘’«»„¿¡。、「」『』·–—`*-]"""
# Marks count beside digits (-5, 1.5, 3:1), inside an address or a path, and in a blood type.
_INSIGNIFICANT = re.compile(
    rf"""(?P<kept>(?<=\d)[\s.,:*–-](?=\d) | (?<!\w)[.-](?=\d) | (?<=\w\w)\.(?=\w)
    | (?<=\b[abo])-(?!\w) | (?<=\bab)-(?!\w) | [.-](?=[\w.-]{{0,64}}@) | !(?==))
    | \s | {_MARKS}""",
    re.VERBOSE,
)


def plain(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return _INSIGNIFICANT.sub(lambda match: match["kept"] or "", folded) or folded


def label_words(label: str) -> list[str]:
    """The words of a tag or a key, however it is spelled: `favColors`, `favourite-colour`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", label[:200]).casefold()
    spaced = re.sub(r"\be[\W_]mail", "email", spaced)
    return [noun(word) for word in re.findall(r"[^\W_]+[+#]*", spaced)]
