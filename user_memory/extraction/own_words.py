"""Telling a user's own words from what they quote, forward or paste, and what tools put in."""

import re

from user_memory.core.text import OWN_BLOCK
from user_memory.extraction.cues import anywhere, pattern, plain, table

OMITTED = "\0"  # stands in for text that is not the user's own
# What a chat gateway puts before a message: "[Telegram Ilse 10:00]", or a block of metadata.
_ENVELOPE = re.compile(
    r"\A(?:\s*+(?:\[[^\]\n]{0,120}\d[^\]\n]{0,120}\](?=\s)"
    r"|(?:[^\n`]{0,60}metadata[^\n`]{0,40}\n)?```(?:json|yaml)\n[^`]{0,2000}```))++"
)
_CODE_OR_CITATION = re.compile(
    r"(```|~~~|\"\"\").*?(?:\1|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE
)
_TAG = re.compile(r"<(?P<closing>/?)(?P<name>[A-Za-z][\w:-]{0,60})(?:\s[^<>]{0,500})?>")
_QUOTATION = re.compile(
    r"""["“„«「][^"“”«»「」]{0,2000}["”“»」]|(?<!\w)['‘](?:[^'‘’]|\b['’]\b){0,2000}['’](?!\w)"""
)
FIRST_PERSON = re.compile(r"\b(?:i|im|my|we|our|me|soy|mi|je|mon|ich|meine?)\b|我", re.IGNORECASE)
_MAIL = re.compile(
    r"^\W{0,40}(?:(?:begin )?forwarded message|original message|(?:from|subject): |dear \w)",
    re.IGNORECASE | re.MULTILINE,
)
_BREAK = re.compile(r":(?=\s)|：|\n")
_LONGEST_LEAD_IN = 200
_PASTES = table("pasting.reporting", "pasting.handling")
_POINTS, _PASTES_CHINESE = table("pasting.pointing"), anywhere("chinese.pasting")
_POINTS_BACK = re.compile(
    rf"{pattern('pasting.handling')} (?:\w+ ){{0,2}}(?:above|that|this|it)\b"
    r"|\b(?:that|this|above) (?:is|was) "
    rf"(?:from|what (?:\w+ ){{1,3}}{pattern('pasting.reporting')})"
)


def without_tagged(message: str) -> str:
    """Return the message without what programs have put into it between tags."""
    message = OWN_BLOCK.sub(OMITTED, message)
    tags = list(_TAG.finditer(message))
    closed_at = {tag["name"]: tag.end() for tag in tags if tag["closing"]}
    kept, position, open_name = [], 0, None
    for tag in tags:
        if open_name is None and not tag["closing"]:
            alone_on_line = message[tag.end() : tag.end() + 1] == "\n"
            if closed_at.get(tag["name"], 0) > tag.end() or alone_on_line:
                kept.append(message[position : tag.start()])
                open_name = tag["name"]
        elif tag["closing"] and tag["name"] == open_name:
            position, open_name = tag.end(), None
    return (
        "\n".join([*kept, "" if open_name else message[position:]]).replace(OMITTED, "\n").strip()
    )


def own_words(message: str) -> str:
    """Return the message with `OMITTED` in the place of each text that is someone else's."""
    text = without_tagged(message.replace("\r\n", "\n"))
    text = _ENVELOPE.sub("", text)
    text = _CODE_OR_CITATION.sub(f"\n{OMITTED}\n", text).strip()
    if _QUOTATION.fullmatch(text):  # Quotation marks around a whole message quote nobody.
        text = text[1:-1]
    # Titles and names stay. A quotation that speaks in the first person is someone else's.
    text = _QUOTATION.sub(lambda q: OMITTED if FIRST_PERSON.search(q[0]) else q[0], text)
    above, gap, last_paragraph = text.rpartition("\n\n")
    if gap and _POINTS_BACK.search(plain(last_paragraph[:_LONGEST_LEAD_IN])):
        text = f"{OMITTED}\n{last_paragraph}" if _start_of_paste(above) is None else text
    start = _start_of_paste(text)
    return text if start is None else f"{text[:start]}\n{OMITTED}"


def _start_of_paste(text: str) -> int | None:
    """Return where pasted text starts. Nothing shows its end, so all the rest counts as pasted."""
    mail = _MAIL.search(text)
    start = 0
    for mark in _BREAK.finditer(text, 0, mail.start() if mail else len(text)):
        if _introduces_paste(text[start : mark.end()][-_LONGEST_LEAD_IN:]):
            return mark.end()
        start = mark.end()
    return mail.start() if mail else None


def _introduces_paste(lead_in: str) -> bool:
    """Tell whether the words before a colon or a line break announce someone else's text."""
    sentence = re.split(r"[.!?。]\s+(?=\S)", lead_in)[-1]
    words = plain(sentence)
    if not (_PASTES.search(words) or _PASTES_CHINESE.search(sentence)):
        return False
    # "I sent it on Monday" also ends a line, and introduces nothing.
    is_heading = len(words.split()) <= 4 and not words.startswith(("i ", "we "))
    return not lead_in.endswith("\n") or is_heading or bool(_POINTS.search(words))
