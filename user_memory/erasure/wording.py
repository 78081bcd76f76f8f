"""Finding a text in records as whole words, and striking a memory's words out of messages."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import Any

from user_memory.core.records import (
    AGENTS_ITEM,
    CLI_SESSION,
    DEFAULT_SESSION,
    KEPT_FOR,
    STRUCK,
    Memory,
    Message,
)
from user_memory.core.scope import Scope, plain_key
from user_memory.core.text import folded
from user_memory.language.words import terms
from user_memory.state import own_name
from user_memory.storage.state import LANGGRAPH_PREFIX, State

Erasable = Memory | Message | State
Span = tuple[int, int]


_EXCERPT_CHARS = 200
_CHANCE_CHARS = 10  # A shorter text may occur by chance in a random id or an encoded picture.
_QUOTE_TERMS = 2  # A text with fewer telling words is too common to count as a quotation.
# The program writes these fields and words. Matching them would let a common word erase every card.
_OUR_FIELDS = {"date_created", "memory_type", "long_term", "created_at", "updated_at", "undated"}
_OUR_FIELDS |= {"id", "user_id", "session_id", "agent_id", "task_id", "application_id", "run_id"}
_OUR_FIELDS |= {"tool_call_id", "summary_id", "experience_of", KEPT_FOR}
_OUR_WORDS = {"backstory", "person", "relationship", "content", "user", "self", "general", "info"}
_OUR_WORDS |= {"speaker", "entity", "verbatim", "type", "tags", "tool_calls", "function"}
_OUR_WORDS |= {"name", "arguments", "id", DEFAULT_SESSION, CLI_SESSION}
_OUR_WORDS |= {"work", "branch", "files", "commits", "pull_requests", "replaces"}
# The Agents SDK puts these fields around the words of an item.
_SDK_FIELDS = {"type", "role", "status", "id", "call_id", "detail", "phase", "encrypted_content"}
_RANDOM_ID = re.compile(
    r"(?:[a-z]+-)?(?:[0-9a-f]{12}|[0-9a-f]{20})|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
_BASE64 = re.compile(r"(?<=;base64,)[\w+/=-]+")
_OUR_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*")
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese have no spaces between words, and Korean
# attaches particles to them.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
    "\uf900-\ufaff\U00020000-\U000323af"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_SPACED_WORD = re.compile(rf"(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])+")
_RUN_OF_STRUCK = re.compile(rf"{re.escape(STRUCK)}(?:\W{{0,2}}?{re.escape(STRUCK)})+")


# Whole words


def _continues_a_word(character: str) -> bool:
    is_letter = character.isalnum() or unicodedata.category(character).startswith("M")
    return is_letter and not _UNSPACED_RUN.match(character)


def _whole_word_spans(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Yield where the pattern matches without beginning or ending inside a word."""
    position = 0
    while match := pattern.search(text, position):
        start, end = match.span()
        cuts = (text[at - 1 : at + 1] for at in (start, end) if 0 < at < len(text))
        is_inside = any(all(map(_continues_a_word, pair)) for pair in cuts)
        is_negation = re.match(r"['’]t\b", text[end : end + 3])  # "Don" is no word of "don't".
        if is_inside or is_negation:
            position = start + 1
        else:
            position = end
            yield start, end


def _with_plural(text: str) -> str:
    """Return a pattern for the text and for its English plural."""
    if re.search(r"[^\Waeiou]y$", text):
        return re.escape(text[:-1]) + "(?:ies|ys?)"
    if re.search(r"(?:[sxzo]|[cs]h)$", text):
        return re.escape(text) + "(?:e?s)?"
    return re.escape(text) + "s?"


class TextMatcher:
    """Looks for one text in any letter case, as whole words unless `inside_words` is set."""

    def __init__(self, text: str, inside_words: bool = False) -> None:
        self.text, self.inside_words = folded(text), inside_words
        self._pattern = re.compile(_with_plural(self.text))

    def _position_in(self, text: str) -> int | None:
        """Return where the first match starts in the folded text."""
        if len(self.text) < _CHANCE_CHARS:
            text = _BASE64.sub("", text)
        text = folded(text)
        if self.inside_words:
            match = self._pattern.search(text)
            return match.start() if match else None
        return next((start for start, _ in _whole_word_spans(self._pattern, text)), None)

    def in_text(self, text: str) -> bool:
        """Tell whether a text holds a match."""
        return self._position_in(text) is not None

    def in_name(self, name: str) -> bool:
        """Tell whether a name holds a match, unless it is the program's or does so by chance."""
        by_chance = len(self.text) < _CHANCE_CHARS and _RANDOM_ID.fullmatch(name)
        return self.in_text(name) and not (by_chance or _is_ours(name))

    def in_json(self, value: Any) -> bool:
        """Tell whether data of unknown shape holds a match."""
        return any(map(self.in_name, _texts(value)))

    def in_record(self, record: Erasable) -> bool:
        """Tell whether any part of the record holds a match."""
        return self.find(record) is not None

    def find(self, record: Erasable) -> tuple[str, str] | None:
        """Return the name of the record's part that holds a match, and the passage."""
        for part, texts in self._parts(record).items():
            for text in filter(self.in_text, texts):
                return part, self._passage(text)
        return None

    def _parts(self, record: Erasable) -> dict[str, Iterator[str]]:
        if isinstance(record, Memory):
            return {
                "text": _card_texts(record.content),
                "key": filter(self.in_name, plain_key(record)),
                "tags": _texts(record.tags),
                "metadata": _metadata_texts([record.metadata, record.extra]),
            }
        if isinstance(record, Message):
            return {
                "text": _texts(record.content.split(STRUCK) if record.struck else record.content),
                "speaker": _texts(record.name),
                "metadata": _metadata_texts(record.metadata),
            }
        if own_name(record).startswith(LANGGRAPH_PREFIX) and isinstance(record.value, dict):
            keys = filter(self.in_name, _texts(record.value.get("key")))
            return {"key": keys, "value": _texts(record.value.get("value"))}
        return {"name": _texts(own_name(record)), "value": _texts(record.value)}

    def _passage(self, text: str) -> str:
        position = self._position_in(text) or 0
        if position + len(self.text) <= _EXCERPT_CHARS:
            return text[:_EXCERPT_CHARS]
        start = max(0, position - _EXCERPT_CHARS // 4)
        return f"…{folded(text)[start : start + _EXCERPT_CHARS]}"


def _is_ours(label: str) -> bool:
    return label in _OUR_WORDS or bool(_OUR_TIME.fullmatch(label))


def _texts(value: Any) -> Iterator[str]:
    """Yield all that is written in a JSON value."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif not isinstance(value, bool | None):
        yield str(value)


def _card_texts(content: Any) -> Iterator[str]:
    if not isinstance(content, dict):
        yield from _texts(content)
        return
    for name, value in content.items():
        is_default = (name, value) in (("person", "user"), ("relationship", "self"))
        if name != "date_created" and not is_default:
            yield from _texts([value] if name in _OUR_WORDS else [name, value])


def _item_texts(value: Any) -> Iterator[str]:
    """Yield what was said in an item of the Agents SDK, also to and by tools."""
    if isinstance(value, dict):
        value = [inner for name, inner in value.items() if name not in _SDK_FIELDS]
    if isinstance(value, list):
        for item in value:
            yield from _item_texts(item)
    elif isinstance(value, str):
        yield from _unescaped(value)


def _metadata_texts(value: Any) -> Iterator[str]:
    """Yield what a person wrote in metadata, without the ids, times and names of programs."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if name == AGENTS_ITEM:
                yield from _item_texts(inner)
            elif name not in _OUR_FIELDS:
                yield from _metadata_texts([name, inner])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _metadata_texts(item)
    else:
        for text in _texts(value):
            yield from () if _is_ours(text) else _unescaped(text)


def _unescaped(text: str) -> Iterator[str]:
    """Yield the text, and its parts if it is JSON, in which an escape may run into a word."""
    yield text
    if text.startswith(("{", "[")) and "\\" in text:
        try:
            yield from _texts(json.loads(text))
        except (ValueError, RecursionError):
            return


# Striking


def strike(
    history: Iterable[Message],
    erased: list[Memory],
    kept: Iterable[Memory],
    text_of: Callable[[Memory], str],
) -> list[tuple[Message, Message]]:
    """Strike the words of erased memories from the history. Return each change as (old, new).

    A memory's words go from the messages that it was learned from and from the replies to those.
    From any other message of its scope only a literal quotation goes. The words of the `kept`
    memories that were learned from the same message stay.
    """
    kept_texts = defaultdict(list)
    for memory in kept:
        for origin in memory.origins:
            kept_texts[origin].append(text_of(memory))
    originals = [message for message in history if not message.erased]
    messages = list(originals)
    for memory in erased:
        wording = _Wording(text_of(memory))
        latest_source: dict[str, str | None] = {}  # by session, while its replies follow
        sources, was_found = [], False
        for place, message in enumerate(messages):
            is_source = message.origin in memory.origins
            if is_source or message.role == "user":
                latest_source[message.session_id] = message.origin if is_source else None
            source = latest_source.get(message.session_id)
            spared = kept_texts.get(source or message.origin, [])
            if any(map(wording.quotations, spared)):
                continue
            if source:
                messages[place] = wording.struck_from(message, spared, is_source)
            elif wording.is_distinct and Scope.of(memory).owns(message):
                messages[place] = _rewritten(message, wording.quotations)
            if is_source and not spared:
                sources.append(place)
            was_found |= is_source and bool(messages[place].struck)
        if not was_found:  # A model has put it in other words, so any part may be the fact.
            for place in sources:
                messages[place] = _rewritten(messages[place], lambda text: [(0, len(text))])
    return [(old, new) for old, new in zip(originals, messages, strict=True) if new is not old]


class _Wording:
    """The text of an erased memory, as it is looked for in messages."""

    def __init__(self, text: str) -> None:
        chunks = text.rstrip(".!。！ ").split() or [text]
        self._quotation = re.compile(r"\s+".join(map(re.escape, chunks)), re.IGNORECASE)
        self._terms = set(terms(text))
        self.is_distinct = len(self._terms) >= _QUOTE_TERMS
        # Names, numbers and the last word, which is mostly the value, give the fact away alone.
        telling = [c for c in chunks[1:] if c != c.lower() or any(map(str.isdigit, c))]
        last = chunks[-1][-4:] if _UNSPACED_RUN.match(chunks[-1][-1:]) else chunks[-1]
        self._telling_terms = set(terms(" ".join((*telling, last))))

    def quotations(self, text: str) -> list[Span]:
        return list(_whole_word_spans(self._quotation, text))

    def struck_from(self, message: Message, spared: list[str], is_source: bool) -> Message:
        is_reworded = is_source and not self.quotations(message.content)
        unwanted = self._terms if is_reworded else self._telling_terms
        unwanted = unwanted - set(terms(" ".join(spared)))
        return _rewritten(message, lambda text: self.quotations(text) + _term_spans(text, unwanted))


def _term_spans(text: str, unwanted: set[str]) -> list[Span]:
    """Return where the words with these search terms stand, or the pairs of unspaced letters."""
    spans = [word.span() for word in _SPACED_WORD.finditer(text) if unwanted & {*terms(word[0])}]
    for run in _UNSPACED_RUN.finditer(text):
        starts = range(run.start(), run.end() - 1)
        spans += [(at, at + 2) for at in starts if text[at : at + 2] in unwanted]
    return spans


def _rewritten(message: Message, find: Callable[[str], list[Span]]) -> Message:
    """Return the message with what `find` locates struck out, or the very same one."""

    def without_spans(text: str) -> str:
        pieces: list[str] = []
        position = 0
        for start, end in sorted(find(text)) if text else ():
            pieces += (text[position:start], STRUCK)
            position = max(position, end)
        return "".join((*pieces, text[position:]))

    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {k: v if k in _SDK_FIELDS else cleaned(v) for k, v in value.items()}
        if isinstance(value, list):
            return list(map(cleaned, value))
        if not isinstance(value, str):
            return value
        return _RUN_OF_STRUCK.sub(STRUCK, STRUCK.join(map(without_spans, value.split(STRUCK))))

    content, metadata = cleaned(message.content), message.metadata
    if AGENTS_ITEM in metadata:  # It holds the same words a second time.
        metadata = metadata | {AGENTS_ITEM: cleaned(metadata[AGENTS_ITEM])}
    if (content, metadata) == (message.content, message.metadata):
        return message
    return replace(message, content=content, metadata=metadata, struck=message.origin)


def struck_in_both(ours: Message, theirs: Message) -> Message:
    """Return our message without the words that another copy has struck from it."""
    if not theirs.struck or (ours.content, ours.metadata) == (theirs.content, theirs.metadata):
        return ours
    if not ours.struck:
        return replace(ours, content=theirs.content, metadata=theirs.metadata, struck=theirs.struck)
    # The texts are sorted, so that both copies arrive at the same one.
    token = rf"{re.escape(STRUCK)}|{_SPACED_WORD.pattern}|(?s:.)"
    one, other = (re.findall(token, text) for text in sorted((ours.content, theirs.content)))
    steps = SequenceMatcher(None, one, other, autojunk=len(one) > 10_000).get_opcodes()
    pieces: list[str] = []
    for kind, start, end, _, _ in steps:
        pieces += one[start:end] if kind == "equal" else [STRUCK]
    metadata = dict(ours.metadata)
    if metadata.get(AGENTS_ITEM) != theirs.metadata.get(AGENTS_ITEM):
        metadata.pop(AGENTS_ITEM, None)  # Each copy's item holds words that the other has erased.
    return replace(ours, content=_RUN_OF_STRUCK.sub(STRUCK, "".join(pieces)), metadata=metadata)
