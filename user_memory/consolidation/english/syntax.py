"""Finds the clauses of a text, and in each its subject, verb and phrases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from itertools import groupby

from user_memory.consolidation.english import lexicon
from user_memory.consolidation.english.lexicon import Form
from user_memory.consolidation.english.tokens import Shape, Token

_AUXILIARIES = ("be", "have", "do")
_FINITE = (Form.PRESENT, Form.PAST, Form.STATE)
_MARKERS = ("filler", "degree", "change", "correction", "addition")
_DETERMINERS = ("article", "possessive", "of")


class Mood(Enum):
    NOW = auto()
    PAST = auto()
    UNREAL = auto()


class Change(IntEnum):
    NONE = 0
    NEWS = 1
    """Something began, which need not end anything else."""
    CHANGED = 2
    CORRECTED = 3


@dataclass(slots=True)
class Phrase:
    link: str
    """The preposition before it, if any."""
    determiner: str
    tokens: tuple[Token, ...]
    words: tuple[Token, ...] = field(init=False)
    """The tokens with content."""
    lemmas: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.words = tuple(token for token in self.tokens if not token.role)
        self.lemmas = tuple(token.lemma for token in self.words)


NOTHING = Phrase("", "", ())


@dataclass(slots=True)
class Clause:
    subject: list[Token] = field(default_factory=list)
    """Empty when it is the user."""
    voice: str = ""
    """The pronoun that stood for the user, if any."""
    verb: str = "be"
    explicit: bool = True
    """False for a fragment or a labelled value, whose "be" is only understood."""
    labelled: bool = False
    phrases: list[Phrase] = field(default_factory=list)
    modals: list[str] = field(default_factory=list)
    negated: bool = False
    mood: Mood = Mood.NOW
    change: Change = Change.NONE
    additive: bool = False
    ending: str = ""
    """The verb that says the object was given up: "quit", "sell"."""
    replaced: Phrase = field(default_factory=lambda: NOTHING)
    """What "from X" or "instead of X" names."""
    switched: bool = False
    """Its verb is unknown: "switched to tea" may be about drinking, or preferring."""
    asides: list[Phrase] = field(default_factory=list)
    """When and how it came about, which does not narrow what is stated."""

    @property
    def object(self) -> Phrase:
        return self.phrases[0] if self.phrases else NOTHING

    def note(self, change: Change) -> None:
        self.change = max(self.change, change)


def clauses(tokens: list[Token]) -> list[Clause]:
    found: list[Clause] = []
    carried = Change.NONE
    pieces = [
        list(group) for stop, group in groupby(tokens, lambda t: t.role == "stop") if not stop
    ]
    for sentence in pieces:
        for number, part in enumerate(_parts(sentence)):
            clause = _clause(part)
            clause.note(carried)
            if not (clause.subject or clause.phrases) and clause.verb in _AUXILIARIES:
                carried = clause.change  # "Correction." speaks of the next sentence.
                continue
            if found and not clause.subject:
                _inherit(clause, found[-1], same_sentence=number > 0)
            if any(token.role == "question" for token in sentence):
                clause.mood = Mood.UNREAL
            found.append(clause)
    return found


def _inherit(clause: Clause, previous: Clause, *, same_sentence: bool) -> None:
    if not clause.voice:
        clause.subject, clause.voice = list(previous.subject), previous.voice
        if same_sentence and previous.mood is Mood.UNREAL:
            clause.mood = Mood.UNREAL
    elif clause.voice not in ("i", "user", previous.voice):
        # Somebody whom the text brought up, and not necessarily the user.
        clause.subject = [Token(clause.voice, clause.voice, name=True)]


def _parts(sentence: list[Token]) -> Iterator[list[Token]]:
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
        if _find_verb(left) is not None or not (left[0].role or apposed):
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
        return len(right) > 1 and right[1].form not in (Form.NONE, Form.ING)
    if first.form in _FINITE:
        return len(right) > 1 or first.lemma not in lexicon.SEVERAL
    if first.form is Form.BASE:
        shared = any(t.word == "to" or t.role == "negation" or t.word == "formerly" for t in left)
        return left[0].role == "self" and len(right) > 1 and not shared
    if first.form is Form.ING:
        return len(right) > 1 and left[0].verb in lexicon.ENDINGS
    has_own_verb = any(_is_auxiliary(t) or t.form is Form.PRESENT for t in right[1:-1])
    stated = _find_verb(left) is not None or any(t.role == "colon" for t in left)
    return stated and (has_own_verb or any(t.role == "colon" for t in right))


def _is_auxiliary(token: Token) -> bool:
    modal = not token.name and (token.word == "can" or token.word in lexicon.MODALS)
    return modal or (token.verb in _AUXILIARIES and token.form is not Form.ING)


def _find_verb(tokens: Sequence[Token]) -> int | None:
    """Where the verb group begins. Many words are nouns too, so an auxiliary is the best sign."""
    if len(tokens) > 1 and tokens[0].role == "self" and tokens[1].verb:
        return 1
    found = None
    for index, token in enumerate(tokens):
        if token.word in lexicon.SUBORDINATORS or (index and token.role == "self"):
            break
        if found is not None and token.role in ("article", "possessive", "comma", "conjunction"):
            break
        if index and tokens[index - 1].word == "to":
            continue
        if _is_auxiliary(token) or token.role == "negation" or token.word == "formerly":
            # "Work phone is ...", but "thinks jazz is ..." and "eats no meat".
            reporting = found is not None and tokens[found].verb in lexicon.INTENTS - {"plan"}
            return found if found is not None and (reporting or not _is_finite(token)) else index
        if not token.verb or _is_noun_position(tokens, index):
            continue
        if found is None:
            plural = index and tokens[index - 1].word.endswith("s") and not tokens[index - 1].name
            found = index if _is_finite(token) or plural or not index else None
        elif not _is_finite(tokens[found]) and _says_when(token):
            found = index  # "Work starts at 9", "rent rose to 900".
    return found


def _is_finite(token: Token) -> bool:
    return token.form in _FINITE


def _says_when(token: Token) -> bool:
    verbs = lexicon.CHANGING if token.form is Form.PAST else lexicon.TIMED
    return _is_finite(token) and token.verb in verbs


def _is_noun_position(tokens: Sequence[Token], index: int) -> bool:
    """After "the", "of" or a count, but not after a number that names: "flight 12 departs"."""
    if not index:
        return False
    before = tokens[index - 1]
    if before.shape is Shape.NUMBER:
        return index == 1 or bool(tokens[index - 2].role)
    return before.role in (*_DETERMINERS, "preposition")


def _clause(tokens: list[Token]) -> Clause:
    clause = Clause()
    tokens = _without_markers(tokens, clause)
    tokens, fronted = _without_fronted(tokens)
    tokens = _without_user(tokens, clause)
    colon = next((i for i, token in enumerate(tokens) if token.role == "colon"), None)
    if colon is not None:
        label, rest = tokens[:colon], tokens[colon + 1 :]
        verbal = bool(label) and label[0].form in _FINITE and all(t.role for t in label[1:])
        verbal = verbal and (label[0].lemma not in lexicon.LABELS or len(label) > 1)
        if verbal or any(map(_is_auxiliary, label)) or (rest and _is_speaker(label, rest)):
            tokens = label + rest
        else:
            clause.subject, clause.explicit, clause.labelled = label, False, True
            if len(rest) == 1:
                rest = [rest[0]._replace(role="")]  # "Notifications: on"
            clause.phrases = _phrases(rest + fronted)
            return clause
    start = (
        0 if clause.voice in ("i", "we") and tokens[:1] and tokens[0].verb else _find_verb(tokens)
    )
    if start is None and (guessed := _as_verb(tokens)):
        start, tokens = 0, [guessed, *tokens[1:]]
    if start is None:
        clause.explicit = False
        start = _value_start(tokens)
    clause.subject, rest = tokens[:start], tokens[start:]
    if clause.explicit:
        rest = _read_verb_group(rest, clause)
    clause.phrases = _phrases(rest) + _phrases(fronted)
    if clause.voice == "we" and not clause.subject and clause.verb not in ("live", "move"):
        clause.subject = [Token("we", "we")]
    return clause


def _as_verb(tokens: list[Token]) -> Token | None:
    """The first word as a verb that the tables lack: "Donates $5", "Hosted a party"."""
    if len(tokens) < 3 or len(tokens[0].word) < 5 or tokens[0].lemma in lexicon.COMMON:
        return None
    first, second = tokens[:2]
    if second.role not in ("article", "possessive") and second.shape is not Shape.NUMBER:
        return None
    if first.word.endswith("ed"):
        return first._replace(verb=first.word, form=Form.PAST, name=False)
    if first.word.endswith("s") and first.lemma != first.word:
        return first._replace(verb=first.lemma, form=Form.PRESENT, name=False)
    return None


def _is_speaker(label: list[Token], rest: list[Token]) -> bool:
    person = len(label) == 1 and (label[0].name or label[0].lemma in lexicon.PEOPLE)
    return person and rest[0].form is Form.PRESENT


def _without_markers(tokens: list[Token], clause: Clause) -> list[Token]:
    if len(tokens) > 1 and tokens[1].role == "colon" and tokens[0].word != "preference":
        if tokens[0].lemma in lexicon.CHANGED_PREAMBLES:
            clause.note(Change.CHANGED)
        if tokens[0].lemma in lexicon.PREAMBLES | lexicon.CHANGED_PREAMBLES:
            tokens = tokens[2:]
    kept: list[Token] = []
    negated = False
    for token in tokens:
        negated |= token.role == "negation"
        if token.role == "change":
            clause.note(Change.CHANGED)
        elif token.role == "correction":
            clause.note(Change.CORRECTED)
        elif token.role == "addition":
            clause.additive = True
        elif token.word == "recently":
            clause.note(Change.NEWS)
        elif negated and (token.role == "degree" or token.word == "new"):
            kept.append(token._replace(role=""))
        elif token.word == "new" and not token.name and (not kept or kept[-1].role):
            clause.note(Change.NEWS)
            kept.append(token._replace(role="new"))
        elif token.role not in ("filler", "degree", "question") and (
            kept or token.role not in ("comma", "colon", "conjunction")
        ):
            kept.append(token)
        if token.word in lexicon.HEDGES and not token.name:
            clause.mood = Mood.UNREAL
    if [token.word for token in kept[-2:]] == ["but", "not"]:
        del kept[-2:]  # "Used to, but not anymore".
    while kept and kept[-1].role in ("comma", "colon"):
        kept.pop()
    return kept


def _without_fronted(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    """Take "On Mondays, ..." from the front, to be read after the verb."""
    if tokens and (tokens[0].role == "preposition" or tokens[0].word in ("every", "last", "this")):
        for index, token in enumerate(tokens):
            if token.role in ("comma", "self"):
                return tokens[index + (token.role == "comma") :], tokens[:index]
    return tokens, []


def _without_user(tokens: list[Token], clause: Clause) -> list[Token]:
    if [token.word for token in tokens[:2]] == ["the", "user"]:
        tokens = tokens[1:]
    if tokens and tokens[0].role == "self":
        clause.voice = tokens[0].word
        return tokens[2:] if tokens[1:] and tokens[1].role == "of" else tokens[1:]
    if tokens and tokens[0].role == "possessive":
        clause.voice = {"my": "i", "his": "he", "her": "she"}.get(tokens[0].word, "")
    return tokens


def _value_start(tokens: list[Token]) -> int:
    """In a fragment such as "Salary 80k" or "Standup at 9", where the value begins."""
    for index, token in enumerate(tokens):
        if token.word == "born":
            return index
        if token.shape is not Shape.WORD:
            return index - 1 if index > 1 and tokens[index - 1].role == "preposition" else index
    return 0


def _read_verb_group(tokens: list[Token], clause: Clause) -> list[Token]:
    """Set the clause's verb, tense and polarity, and return what follows the verb."""
    auxiliary: Token | None = None
    for index, token in enumerate(tokens):
        if token.role == "negation":
            clause.negated = not clause.negated
        elif token.word == "formerly":
            clause.modals.append("formerly")
        elif _is_auxiliary(token) and not token.verb:
            clause.modals.append(token.word)
            clause.mood = clause.mood if token.word == "can" else Mood.UNREAL
        elif token.verb and (auxiliary is None or _continues(auxiliary, token, clause)):
            perfect = auxiliary is not None and auxiliary.verb == "have"
            lasting = perfect and any(t.word in ("since", "for") for t in tokens[index:])
            lasting = lasting and token.verb in (
                "live",
                "work",
                "be",
                "have",
                "play",
                "know",
                "use",
            )
            if auxiliary and auxiliary.word == "been" and token.form is Form.ING:
                clause.mood = Mood.NOW if clause.mood is Mood.PAST else clause.mood
            elif (perfect or token.form is Form.PAST) and not lasting and clause.mood is Mood.NOW:
                clause.mood = Mood.PAST
            if auxiliary and auxiliary.verb == "get":
                clause.note(Change.CHANGED)
                clause.mood = Mood.NOW if token.form is Form.STATE else clause.mood
            clause.verb, auxiliary = token.verb, token
        else:
            return tokens[index:]
    return []


def _continues(auxiliary: Token, token: Token, clause: Clause) -> bool:
    """Whether the token is the main verb, to which the one before it was only an auxiliary."""
    match auxiliary.verb, token.form:
        case "do", Form.BASE | Form.STATE:
            return clause.negated or token.verb in ("like", "have")
        case "do", Form.PRESENT:
            return clause.negated
        case "have", Form.PAST:
            return True
        case "have", Form.BASE:
            return token.verb in lexicon.PARTICIPLES
        case "be" | "get", Form.STATE:
            return True
        case "be", Form.ING:
            lemmas = {word.lemma for word in clause.subject}
            return lemmas.isdisjoint(lexicon.SELECTORS | lexicon.LABELS | lexicon.SEVERAL)
        case "be" | "get", Form.PAST:
            moved = token.verb in lexicon.CHANGING and (
                token.verb != "set" or clause.mood is Mood.PAST
            )
            return bool(clause.subject) and (moved or token.verb in ("cancel", "sell"))
        case "go", Form.ING:
            return True
    return False


def _phrases(tokens: list[Token]) -> list[Phrase]:
    """Split at prepositions and before a time such as "last week"."""
    phrases = []
    link, determiner = "", ""
    words: list[Token] = []
    for index, token in enumerate(tokens):
        ahead = tokens[index : index + 4]
        timing = _opens_time(ahead) and (bool(words) or not link)
        if timing or _opens_phrase(words, ahead):
            if words or link:
                phrases.append(Phrase(link, determiner, tuple(words)))
            link, determiner, words = ("", "", [token]) if timing else (token.word, "", [])
        elif not words and (token.role in _DETERMINERS or token.word == "user"):
            determiner = "a" if token.word in ("a", "an") else "the"
        else:
            words.append(token)
    if words or link:
        phrases.append(Phrase(link, determiner, tuple(words)))
    return phrases


def _opens_phrase(before: list[Token], ahead: list[Token]) -> bool:
    token = ahead[0]
    if token.word == "of" and before and before[-1].name:
        return not any(later.name for later in ahead[1:3])  # "Lord of the Rings" is one name.
    return token.role in ("preposition", "negation") or token.word == "named"


def _opens_time(ahead: list[Token]) -> bool:
    first, *rest = ahead
    if first.word in lexicon.RELATIVE_DAYS:
        return True
    if first.word in ("every", "last", "next", "this"):
        return bool(rest) and rest[0].lemma in lexicon.PERIODS
    if first.shape is Shape.NUMBER and rest and rest[0].word == "times":
        return True
    counting = first.shape is Shape.NUMBER or first.word in ("a", "few", "several")
    return counting and [token.word for token in rest[1:2]] == ["ago"]
