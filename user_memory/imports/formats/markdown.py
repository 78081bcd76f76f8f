"""Notes in Markdown. Each keeps the headings and items above it, which give it its meaning."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TextIO

from user_memory.core.errors import LimitError
from user_memory.imports.formats.lines import (
    FRONT_MATTER,
    LIST_ITEM,
    MAX_CONTEXT_CHARS,
    OPEN_TASK,
    TASKS,
    is_lead_in,
    note,
)
from user_memory.imports.items import Item, Note, Skip, guarded, scope_of

if TYPE_CHECKING:
    from markdown_it.token import Token

MAX_LINES = 100_000
EXPORT_TITLE = "Memories of "

_OTHER_TEXT = Skip("headings and other text outside lists")
_LISTS = ("bullet_list", "ordered_list")
# Bullets and spaces as word processors and web pages write them.
_BULLET = re.compile(r"^(\s*)•(?=\s)")
_MARKER = re.compile(r"\s*(?:[-*+]|\d{1,4}[.)]|#{1,6})?\s*")
_TITLE_LINE = re.compile(r"\w[\w ']{0,40}")
_EMPHASISED = re.compile(r"(\*\*?|__?)[^*_\n]+\1:?")
_BELOW_ALL_HEADINGS = 7


@dataclass
class _Block:
    """A paragraph, a heading, a list, an item, a quotation or code."""

    kind: str
    place: str = ""
    level: int = 0  # a heading's
    text: str = ""
    blocks: list["_Block"] = field(default_factory=list)


def read_markdown(text: TextIO) -> Iterator[Item]:
    """A note for each item of a list or, in a file with no list, for each paragraph."""
    blocks = _parse(text.read())
    return _read_blocks(blocks, paragraphs=not any(block.kind in _LISTS for block in blocks))


def read_prose(text: str) -> Iterator[Item]:
    """A note for each paragraph and each item of a list."""
    return _read_blocks(_parse(text), paragraphs=True)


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
        if block.level or (is_paragraph and _EMPHASISED.fullmatch(block.text)):
            level = block.level or _BELOW_ALL_HEADINGS + (block.text[0] != block.text[1])
            headings = {above: words for above, words in headings.items() if above < level}
            headings[level] = _one_line(block.text)
        elif is_paragraph and is_lead_in(block.text):
            lead_in = [block.text.rpartition("\n")[2]]
        elif is_paragraph and paragraphs:
            yield from _read_paragraph(block, context)
            continue
        elif is_paragraph and _TITLE_LINE.fullmatch(block.text):
            lead_in = [block.text]
        yield _OTHER_TEXT


def _read_paragraph(paragraph: _Block, context: list[str]) -> Iterator[Item]:
    """People also write a note a line. A line that starts in lower case goes on the one above."""
    first, _, rest = paragraph.text.partition("\n")
    if is_lead_in(first):
        context, lines = [*context, first], rest.split("\n")
    else:
        lines = re.split(r"(?<!,)\n(?![a-zß-ÿа-я(])", paragraph.text)
    for line in lines:
        yield from guarded(paragraph.place, note, paragraph.place, _one_line(line), context)


def _read_item(item: _Block, context: list[str], is_export: bool) -> Iterator[Item]:
    text = _item_text(item)
    if OPEN_TASK.match(text):
        yield TASKS
        return
    inner = [each for block in item.blocks if block.kind in _LISTS for each in block.blocks]
    only_a_label = len(text) <= MAX_CONTEXT_CHARS and (is_lead_in(text) or len(text.split()) < 3)
    if text and not (inner and only_a_label):
        found = guarded(item.place, note, item.place, text, context)
        yield from guarded(item.place, _with_scope, found, item) if is_export else found
    elif not inner:
        yield _OTHER_TEXT
    for each in inner:
        yield from _read_item(each, [*context, text], is_export)


def _item_text(item: _Block) -> str:
    """Its paragraphs, and the code that one of them announces."""
    parts: list[str] = []
    for block in item.blocks:
        if block.kind in ("fence", "code_block"):
            if parts and is_lead_in(parts[-1]):
                parts.append(f"`{block.text.strip()}`")
        elif block.text and not block.text.startswith("<!--"):
            parts.append(_one_line(block.text))
    return " ".join(parts)


def _with_scope(found: Iterator[Item], item: _Block) -> Iterator[Item]:
    """Our export quotes a memory's date and tags, and then its project and agent, a line each."""
    quoted = "\n".join(inner.text for block in item.blocks for inner in block.blocks)
    scope = scope_of(dict(re.findall(r"\n(project|agent): (.+)", quoted)))
    for each in found:
        yield replace(each, scope=scope) if isinstance(each, Note) else each


def _one_line(text: str) -> str:
    return " ".join(line.strip() for line in text.strip().split("\n"))


def _parse(source: str) -> list[_Block]:
    from markdown_it import MarkdownIt

    # Emphasis and links stay as they are written: `__init__` is no bold word.
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable(
        ["reference", "emphasis", "link", "image", "autolink", "html_inline", "entity"]
    )
    numbered = list(_tidy_lines(source))
    if sum(bool(line) for _, line in numbered) > MAX_LINES:
        raise LimitError(f"The Markdown has over {MAX_LINES:,} lines. Split the file.")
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
    return open_blocks[0].blocks


def _written(token: "Token") -> str:
    if token.type == "code_inline":
        return f"{token.markup}{token.content}{token.markup}"
    return "\n" if token.type.endswith("break") else token.content


def _tidy_lines(source: str) -> Iterator[tuple[int, str]]:
    """The lines for the parser, each with its number in the file."""
    front_matter = FRONT_MATTER.match(source)
    start = front_matter.end() if front_matter else 0
    lines = textwrap.dedent(source[start:].replace("\r", "")).split("\n")
    previous = ""
    for number, line in enumerate(lines, source.count("\n", 0, start) + 1):
        # Quotations are left out anyway, and an export's may be a whole history.
        line = "" if line.startswith(">") else _BULLET.sub(r"\1-", line.rstrip())
        line = _MARKER.sub(lambda marker: marker[0].replace("\xa0", " "), line, count=1)
        # Without a blank line, "Likes:" would count as the end of the item above it.
        if previous and is_lead_in(line) and not (line[0].isspace() or LIST_ITEM.match(line)):
            yield number, ""
        if line or previous:
            yield number, line
        previous = line
