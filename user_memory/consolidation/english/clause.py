"""The parts of one clause."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

from user_memory.consolidation.english.tokens import Token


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
    REPLACED = 4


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
    moved: bool = False
    """Its subject was the object of a change: "moved the blog to Ghost"."""
    asides: list[Phrase] = field(default_factory=list)
    """When and how it came about, which does not narrow what is stated."""

    @property
    def object(self) -> Phrase:
        return self.phrases[0] if self.phrases else NOTHING

    def note(self, change: Change) -> None:
        self.change = max(self.change, change)
