"""Readers for notes in plain text and in Markdown.

A note keeps the headings and items that it stands under, since they give it its meaning: "olives"
under "Dislikes" becomes "Dislikes: olives".
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, TextIO

from user_memory.core.errors import AmbiguousDateError, InvalidInputError, LimitError
from user_memory.core.times import instant, now, parse_recorded_time
from user_memory.imports.items import Item, Note, Skip, guarded, scope_of

if TYPE_CHECKING:
    from markdown_it.token import Token

EXPORT_TITLE = "Memories of "

_MAX_MARKDOWN_LINES = 100_000
_MAX_CONTEXT_CHARS = 200
_TASKS = Skip("tasks that are not ticked")
_EMBEDS = Skip("embedded pictures and files")
_OTHER_TEXT = Skip("headings and other text outside lists")

_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,4}[.)])\s+(?=\S)")
_FRONT_MATTER = re.compile(
    r"\s*---[ \t]*\n(?=[\w\"'-][\w\"' -]*:)(?:.*\n)*?(?:---|\.\.\.)[ \t]*$", re.M
)
_OPEN_TASK = re.compile(r"\[ ?\](?:\s|$)")
_TICK = re.compile(r"^\[[xX]\]\s+")
_DECORATION = re.compile(r"#{1,6}\s|[-=*_ ]+$")
_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_ONLY_EMBEDS = re.compile(r"(?:\s*+!\[(?:\[[^\]]*\]\]|[^\]]*\]\([^)]*\)))+\s*")
_ENTRY_SEPARATOR = re.compile(r"^[ \t]*§[ \t]*$", re.MULTILINE)
# A heading of these words alone, such as "About me", says nothing of what stands under it.
_FILLER = {"about", "me", "my", "the", "user", "you", "note", "notes", "memory", "memories", "md"}
_FILLER |= {"facts", "profile", "personal", "general", "misc", "other", "info", "saved", "things"}
_FILLER |= {"to", "remember", "here", "is", "are", "what", "i", "know", "everything"}

_DATED_LINE = re.compile(r"\[([^\[\]]{1,40})\](?:\s*[-–—:]|\.)\s+(?=\S)")
_NO_DATE = re.compile(r"(?:date )?(?:unknown|unavailable|not available)(?: date)?|no date|n/a")
_DATE_IN_HEADING = re.compile(
    r"(?:\w+day,? )?(\d{4}-\d\d-\d\d|(?:\d\d?\w{0,2} [A-Z]\w+|[A-Z]\w+ \d\d?\w{0,2}),? \d{4})\b"
)
_DATE_IN_FRONT_MATTER = re.compile(r"^(?:date|created): *[\"']?([^\"'\n]+)", re.M | re.I)
_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_./]?)(\d\d)\2(\d\d)(?!\d)[^/]*$")
# The date in such a name is when the file was saved, which tells nothing of its notes' age.
_COPY_NAME = re.compile(r"export|backup|dump", re.IGNORECASE)


def is_outline(head: str) -> bool:
    """Tell whether a text starts like Markdown: with front matter, or mostly with list items."""
    if _FRONT_MATTER.match(head):
        return True
    outside_code = "".join(_FENCE.split(head)[::2])
    items, prose, in_item = 0, 0, False
    for line in filter(str.strip, outside_code.split("\n", 200)[:200]):
        goes_on = in_item and (line[0].isspace() or line[0].islower())
        is_markup = _DECORATION.match(line.strip()) or line.lstrip().startswith((">", "**"))
        if _LIST_ITEM.match(line):
            items, in_item = items + 1, True
        elif not (goes_on or is_markup or _is_lead_in(line)):
            prose, in_item = prose + 1, False
    return items > prose


def with_file_date(items: Iterable[Item], path: str, head: str) -> Iterator[Item]:
    """Date the notes that have no date of their own by the file's front matter, or by its name."""
    front_matter = _FRONT_MATTER.match(head)
    given = front_matter and _DATE_IN_FRONT_MATTER.search(front_matter[0])
    at = _past_time(given[1]) if given else None
    named = _DATE_IN_NAME.search(PurePath(path).as_posix())
    if not at and named and not _COPY_NAME.search(PurePath(path).name):
        at = _past_time("-".join(named.group(1, 3, 4)))
    for item in items:
        if at and isinstance(item, Note) and not item.at:
            yield replace(item, details=item.details | {"at": at}, former_text=item.text)
        else:
            yield item


def _past_time(written: str) -> str | None:
    """Return the stamp of a time that has passed. A later one is a plan, not when it was noted."""
    with suppress(InvalidInputError):
        at = parse_recorded_time(written)
        return at if instant(at) <= instant(now()) else None
    return None


def _is_lead_in(line: str) -> bool:
    """Tell whether a line announces what follows, as "Dislikes:" does."""
    return line.rstrip().rstrip("*_").endswith((":", "："))


def _note(place: str, text: str, context: Iterable[str] = ()) -> Iterator[Item]:
    """Yield the note in a line or an item, led by the headings and items that it stands under."""
    if _ONLY_EMBEDS.fullmatch(text):
        yield _EMBEDS
        return
    at, text = _split_date(_TICK.sub("", text))
    labels = [words.strip("*_:： ") for words in context if _says_something(words)]
    whole = ": ".join((*labels, text))
    for label in reversed(labels) if at is None else ():
        date = _DATE_IN_HEADING.match(label)
        if date and (at := _past_time(date[1])):
            others = [words for words in labels if words != date[0]]
            yield Note(place, ": ".join((*others, text)), details={"at": at}, former_text=whole)
            return
    yield Note(place, whole, details={"at": at})


def _says_something(heading: str) -> bool:
    words = re.findall(r"[^\W_]+", heading.lower())
    return len(heading) <= _MAX_CONTEXT_CHARS and not _FILLER.issuperset(words)


def _split_date(text: str) -> tuple[str | None, str]:
    """Return the time and the rest of a line such as `[2025-03-01] - Likes tea`."""
    dated = _DATED_LINE.match(text)
    if not dated:
        return None, text
    try:
        at = None if _NO_DATE.fullmatch(dated[1].lower()) else parse_recorded_time(dated[1])
    except AmbiguousDateError:
        raise
    except InvalidInputError:
        return None, text  # The brackets hold something else.
    return at, text[dated.end() :]


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.strip().split("\n"))


def _read_entries(source: str) -> Iterator[Item]:
    """Yield a note for each entry of a file that has a line with only `§` between its entries."""
    number = 1
    for entry in _ENTRY_SEPARATOR.split(source):
        lines = [line.strip() for line in entry.split("\n") if not _DECORATION.match(line.strip())]
        if text := " ".join(filter(None, lines)):
            yield from guarded(f"line {number}", _note, f"line {number}", text)
        number += entry.count("\n")


def read_text(text: TextIO) -> Iterator[Item]:
    """Yield a note for each line. The items of a list keep the line that announces the list."""
    source = text.read()
    if _ENTRY_SEPARATOR.search(source):
        yield from _read_entries(source)
        return
    lines = [(n, line.strip()) for n, line in enumerate(source.split("\n"), 1) if line.strip()]
    context: list[str] = []
    for (number, line), (_, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        place, item = f"line {number}", _LIST_ITEM.match(line)
        context = context if item else []
        if _DECORATION.match(line):
            yield Skip("headings")
        elif item and _OPEN_TASK.match(line, item.end()):
            yield _TASKS
        elif item:
            yield from guarded(place, _note, place, line[item.end() :], context)
        elif _is_lead_in(line) and len(line) <= _MAX_CONTEXT_CHARS and _LIST_ITEM.match(following):
            context = [line]
        else:
            yield from guarded(place, _note, place, line)


# Markdown

_LISTS = ("bullet_list", "ordered_list")
# Word processors and web pages write bullets, and the spaces after them, in their own way.
_BULLET = re.compile(r"^(\s*)•(?=\s)")
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,4}[.)]|#{1,6})?\s*")
_TITLE_LINE = re.compile(r"\w[\w ']{0,40}")
_EMPHASISED = re.compile(r"(\*\*?|__?)[^*_\n]+\1:?")
_BELOW_ALL_HEADINGS = 7
# Claude Code's memory files follow a rule with these two parts, and name their type at the top.
_REASON = re.compile(r"^\*\*(?:Why|How to apply)(?::\*\*|\*\*:)", re.M | re.I)
_MEMORY_TYPE = re.compile(r"^\s*type: *(?:user|feedback|project|reference)\s*$", re.MULTILINE)


@dataclass
class _Block:
    """A paragraph, a heading, a list, an item, a quotation, code, or a rule with its reason."""

    kind: str
    place: str = ""
    level: int = 0  # of a heading
    text: str = ""
    blocks: list["_Block"] = field(default_factory=list)

    def flat_text(self) -> str:
        """Return the text of the block and of all that is inside it, on one line."""
        separator = "; " if self.kind in _LISTS else " "
        parts = (_one_line(self.text), *(block.flat_text() for block in self.blocks))
        return separator.join(filter(None, parts))


def read_markdown(text: TextIO) -> Iterator[Item]:
    """Yield a note for each item of a list or, in a file with no list, for each paragraph."""
    source = text.read()
    if _ENTRY_SEPARATOR.search(source):
        return _read_entries(source)
    blocks = _parse(source)
    front_matter = _FRONT_MATTER.match(source)
    is_memory_file = bool(front_matter and _MEMORY_TYPE.search(front_matter[0]))
    has_list = any(block.kind in _LISTS for block in blocks)
    return _read_blocks(blocks, paragraphs=is_memory_file or not has_list)


def read_prose(text: str) -> Iterator[Item]:
    """Yield a note for each paragraph and each item of a list."""
    return _read_blocks(_parse(text), paragraphs=True)


def _join_rules(blocks: list[_Block]) -> list[_Block]:
    """Make one block of a rule, its "**Why:**" and "**How to apply:**", and their lists."""
    joined: list[_Block] = []
    for block in blocks:
        has_reason = block.kind == "paragraph" and _REASON.search(block.text)
        follows_rule = bool(joined) and joined[-1].kind == "rule"
        if not (has_reason or (follows_rule and block.kind in _LISTS)):
            joined.append(block)
            continue
        parts = [block]
        # A reason or a list belongs to the paragraph before it, with whatever lies between them.
        while joined and not joined[-1].level and not _states_rule(parts[0]):
            parts.insert(0, joined.pop())
        joined.append(_Block("rule", parts[0].place, text=" ".join(map(_Block.flat_text, parts))))
    return joined


def _states_rule(block: _Block) -> bool:
    return block.kind == "rule" or (block.kind == "paragraph" and not _REASON.match(block.text))


def _read_blocks(blocks: list[_Block], *, paragraphs: bool) -> Iterator[Item]:
    headings: dict[int, str] = {}
    lead_in: list[str] = []
    is_export = bool(blocks) and blocks[0].level == 1 and blocks[0].text.startswith(EXPORT_TITLE)
    for block in blocks[is_export:]:
        is_paragraph = block.kind == "paragraph"
        context = [*headings.values(), *lead_in]
        if block.kind in _LISTS:
            for item in block.blocks:
                yield from _read_item(item, context, is_export)
            continue
        lead_in = []
        if block.kind == "rule":
            yield from guarded(block.place, _note, block.place, block.text, context)
            continue
        if block.level or (is_paragraph and _EMPHASISED.fullmatch(block.text)):
            level = block.level or _BELOW_ALL_HEADINGS + (block.text[0] != block.text[1])
            headings = {above: words for above, words in headings.items() if above < level}
            headings[level] = _one_line(block.text)
        elif is_paragraph and _is_lead_in(block.text):
            lead_in = [block.text.rpartition("\n")[2]]
        elif is_paragraph and paragraphs:
            yield from _read_paragraph(block, context)
            continue
        elif is_paragraph and _TITLE_LINE.fullmatch(block.text):
            lead_in = [block.text]
        yield _OTHER_TEXT


def _read_paragraph(paragraph: _Block, context: list[str]) -> Iterator[Item]:
    """Yield a note for each line, but join a line that starts in lower case to the one above."""
    first, _, rest = paragraph.text.partition("\n")
    if _is_lead_in(first):
        context, lines = [*context, first], rest.split("\n")
    else:
        lines = re.split(r"(?<!,)\n(?![a-zß-ÿа-я(])", paragraph.text)
    for line in lines:
        yield from guarded(paragraph.place, _note, paragraph.place, _one_line(line), context)


def _read_item(item: _Block, context: list[str], is_export: bool) -> Iterator[Item]:
    text = _item_text(item)
    if _OPEN_TASK.match(text):
        yield _TASKS
        return
    inner = [each for block in item.blocks if block.kind in _LISTS for each in block.blocks]
    only_a_label = len(text) <= _MAX_CONTEXT_CHARS and (_is_lead_in(text) or len(text.split()) < 3)
    if text and not (inner and only_a_label):
        found = guarded(item.place, _note, item.place, text, context)
        yield from guarded(item.place, _with_scope, found, item) if is_export else found
    elif not inner:
        yield _OTHER_TEXT
    for each in inner:
        yield from _read_item(each, [*context, text], is_export)


def _item_text(item: _Block) -> str:
    """Return an item's paragraphs, with any code that one of them announces."""
    parts: list[str] = []
    for block in item.blocks:
        if block.kind in ("fence", "code_block"):
            if parts and _is_lead_in(parts[-1]):
                parts.append(f"`{block.text.strip()}`")
        elif block.text and not block.text.startswith("<!--"):
            parts.append(_one_line(block.text))
    return " ".join(parts)


def _with_scope(found: Iterator[Item], item: _Block) -> Iterator[Item]:
    """Give the notes the project and the agent that our own export quotes below an item."""
    quoted = "\n".join(inner.text for block in item.blocks for inner in block.blocks)
    scope = scope_of(dict(re.findall(r"\n(project|agent): (.+)", quoted)))
    for each in found:
        yield replace(each, scope=scope) if isinstance(each, Note) else each


def _parse(source: str) -> list[_Block]:
    from markdown_it import MarkdownIt

    # Emphasis and links stay as they are written: `__init__` is no bold word.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable(
        ["reference", "emphasis", "link", "image", "autolink", "html_inline", "entity"]
    )
    numbered = list(_tidy_lines(source))
    if sum(bool(line) for _, line in numbered) > _MAX_MARKDOWN_LINES:
        raise LimitError(f"The Markdown has over {_MAX_MARKDOWN_LINES:,} lines. Split the file.")
    open_blocks = [_Block("document")]
    for token in parser.parse("\n".join(line for _, line in numbered)):
        if token.nesting < 0:
            open_blocks.pop()
        elif token.type == "inline":
            open_blocks[-1].text = "".join(map(_written, token.children or ()))
        else:
            place = f"line {numbered[token.map[0]][0]}" if token.map else ""
            level = int(token.tag[1]) if token.type == "heading_open" else 0
            block = _Block(token.type.removesuffix("_open"), place, level, token.content)
            open_blocks[-1].blocks.append(block)
            if token.nesting > 0:
                open_blocks.append(block)
    return _join_rules(open_blocks[0].blocks)


def _written(token: "Token") -> str:
    if token.type == "code_inline":
        return f"{token.markup}{token.content}{token.markup}"
    return "\n" if token.type.endswith("break") else token.content


def _tidy_lines(source: str) -> Iterator[tuple[int, str]]:
    """Yield the lines as the parser needs them, each with its number in the file."""
    front_matter = _FRONT_MATTER.match(source)
    start = front_matter.end() if front_matter else 0
    lines = textwrap.dedent(source[start:].replace("\r", "")).split("\n")
    previous = ""
    for number, line in enumerate(lines, source.count("\n", 0, start) + 1):
        # Quotations are left out anyway, and an export's may be a whole history.
        line = "" if line.startswith(">") else _BULLET.sub(r"\1-", line.rstrip())
        line = _MARKER.sub(lambda marker: marker[0].replace("\xa0", " "), line, count=1)
        # Without a blank line, "Likes:" would count as the end of the item above it.
        if previous and _is_lead_in(line) and not (line[0].isspace() or _LIST_ITEM.match(line)):
            yield number, ""
        if line or previous:
            yield number, line
        previous = line
