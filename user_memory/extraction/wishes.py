"""Recognising what a user says about memory itself: "don't save this" and "forget that…".

The patterns cover English, Spanish, Portuguese, French, German, Chinese and Japanese. They need no
model, so a hook can apply them before it records a message.
"""

import re
from collections.abc import Iterator

from user_memory.core.text import without_private

# A request counts only where a clause begins, so "I don't remember that" is not one.
_CLAUSE_START = r"(?:^|(?<=[.,;:!?(¡¿—–。，！？；：、])|(?<= -)|(?<=\bbut)|(?<=\band)|(?<=\bso))"
_POLITE = (
    r"(?:please|pls|plz|kindly|just|oh|ok|okay|actually|wait|sorry|oops|also|now|no|thanks"
    r"|(?:can|could|would|will) you|you can|i(?: want| need| would like|'d like) you to"
    r"|por favor|bitte|s'il (?:te|vous) pla[iî]t|stp|merci de)\b|请你?|麻烦你?"
)
_REQUEST_START = rf"{_CLAUSE_START} ?(?:(?:{_POLITE}) ?){{0,4}}"
# It must also end its clause, so "don't save that to disk" is not one.
_CLAUSE_END = (
    r"(?= ?(?:$|[.,;:!?)—–。，！？；：、]|- |(?:but|though|please|pls|ok|thanks|because"
    r"|pero|mas|mais|aber|por favor|bitte)\b|i(?:'?m)? ))"
)
_THIS = (
    r"(?:(?:any of )?(?:this|that)(?: one| message| part| bit| info| information)?|the following"
    r"|what i(?: just)? (?:said|wrote|told you)|what i'm about to (?:say|tell you)"
    r"|my (?:last|previous) message)"
)
_DO_NOT_SAVE = "|".join(
    (
        r"(?:(?:do not|don'?t|never|not|no need to|i don'?t want you to"
        r"|i(?:'d| would) (?:rather|prefer(?: that)?) you (?:didn'?t|did not|don'?t|not)) "
        rf"(?:(?:remember|memori[sz]e|save|store|record|retain) {_THIS}|(?:remember|memori[sz]e) it"
        rf"|(?:keep|put|add|save|store) (?:{_THIS}|it)(?= (?:in|to) (?:your )?memory))"
        r"(?: (?:in|to) (?:your )?memory| about me| anywhere)?"
        r"|(?:(?:this is|that's|that was|keep this|keep that) )?off the record"
        # Elsewhere, "don't save it" is more likely to mean a file than the message.
        r"|(?:keep (?:this|that)|this is|that's) (?:private|confidential|personal|sensitive)[,.;]? "
        r"(?:so |and )?(?:please )?(?:do not|don'?t) (?:save|store|record|keep) it"
        r"|keep (?:this|that) (?:just )?between (?:us|you and me)"
        r"|forget (?:what i just (?:said|wrote|told you)|i (?:said|mentioned) (?:that|it))"
        r"|no (?:lo (?:recuerdes|guardes)|(?:recuerdes|guardes|memorices) (?:esto|eso))"
        r"|não (?:se )?(?:lembre|guarde|salve|memorize) d?(?:isso|isto)"
        r"|(?:ne |n')(?:retiens|retenez|mémorisez?|enregistrez?|gardez?) pas (?:ça|cela|ceci)"
        r"|(?:merke? dir|speichere?) (?:das|dies) (?:bitte )?nicht"
        rf"|das (?:bitte )?nicht (?:speichern|merken)){_CLAUSE_END}",
        r"(?:这个|这条|这件事)?请?(?:不要|别|不用)(?:记住|记录|记下|保存)"
        rf"(?:这个|这条(?:消息)?|这件事|这些|这句话)?{_CLAUSE_END}",
        r"(?:これ|それ|このこと|今の)[はを]?(?:覚え|記憶し|保存し|記録し)ないで(?:ください)?",
    )
)
_ASKS_NOT_TO_SAVE = re.compile(rf"{_REQUEST_START}(?:{_DO_NOT_SAVE})", re.IGNORECASE | re.MULTILINE)
_COURTESY = re.compile(rf"\b(?:{_POLITE})|\W", re.IGNORECASE)

_FACT = r"(?:[^.!?;\n。！？]|\.(?=\w)){3,200}"
_FORGET = re.compile(
    rf"{_REQUEST_START}(?:"
    r"(?:forget|stop remembering|(?:delete|remove|erase) the memory)(?: about)?(?: the fact)? "
    r"(?:that )?(?:i (?:ever )?(?:said|told you|mentioned) (?:that )?)?"
    # "Forget that idea" has no subject after "that", and so names no fact.
    r"(?=(?:i|im|my|we|our)\b|(?<=that )(?:(?-i:[A-Z])|the \w+ \w))"
    r"|forget (?=(?:everything|all)(?: you know| i (?:said|told you))? about (?:my |(?-i:[A-Z])))"
    r"|(?:olvida|olvídate de|esque[çc][ae]) que |oubliez? (?:que |qu')|vergiss(?: bitte)?,? dass "
    rf"|(?:忘掉|忘记|忘了)(?=我))(?P<fact>{_FACT})"
    rf"|{_CLAUSE_START}(?P<japanese>{_FACT}?)(?:という)?こと[はを]忘れて",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_FACT = re.compile(
    r",? (?:please|thanks|por favor)$|, .*| (?:and|but) (?!i\b).*|，.*|这件事$"
)
_ABOUT_THE_TALK = re.compile(
    r"(?:my|our) (?:last|previous|earlier|prior|first|above|question|request|instruction|message)"
    r"|i (?:\w+ )?(?:asked|said|mentioned)\b|我(?:刚才|之前)",
    re.IGNORECASE,
)
_SUBJECT = re.compile(r"\b(?:i|we|he|she|they|people)\b", re.IGNORECASE)
_AUTOMATED = re.compile(
    r"\s*(?:\[(?:cron|heartbeat|scheduled(?: task)?|automated|webhook)(?:[:\]]| \w*\d)"
    r"|<(?:scheduled-task|task-notification|heartbeat)\b|Read HEARTBEAT\.md\b|System: \[)",
    re.IGNORECASE,
)


def remembered_part(text: str) -> str:
    """Return the text without what is between `<private>` and `</private>`.

    The result is empty when the user asks that the message not be remembered or saved.
    """
    public = without_private(text)
    return "" if _ASKS_NOT_TO_SAVE.search(_straight(public)) else public


def disowns_previous(text: str) -> bool:
    """Tell whether the message only says "don't save that", and so means the message before."""
    rest, requests = _ASKS_NOT_TO_SAVE.subn("", _straight(text))
    return bool(requests) and not _COURTESY.sub("", rest)


def to_forget(text: str) -> list[str]:
    """Return the facts that the user asks to have forgotten, each as a statement.

    "Please forget that I work at Dunmore Bank" gives "I work at Dunmore Bank". "Forget it" and
    "forget my last question" give nothing, and neither does a request in pasted text.
    """
    if not _FORGET.search(_straight(text)):
        return []
    from user_memory.extraction.own_words import own_words

    return [fact for _, fact in _requests_to_forget(_straight(own_words(text)))]


def without_requests_to_forget(text: str) -> str:
    """Return the text without the sentences, or ends of sentences, that `to_forget` finds."""
    for (start, end), _ in reversed(list(_requests_to_forget(_straight(text)))):
        text = text[:start] + text[end:]
    return text


def _requests_to_forget(text: str) -> Iterator[tuple[tuple[int, int], str]]:
    for match in _FORGET.finditer(text):
        fact = _AFTER_FACT.sub("", match["fact"] or match["japanese"]).strip()
        if not (_ABOUT_THE_TALK.match(fact) or _tells_of_forgetting(text, match)):
            yield match.span(), fact


def _tells_of_forgetting(text: str, match: re.Match[str]) -> bool:
    """Tell whether "forget" goes on with an earlier subject: "I get busy and forget my pills"."""
    sentence = re.split(r"[.!?\n]", text[max(0, match.start() - 300) : match.start()])[-1]
    words = match[0].lower().split()
    is_bare_verb = words[0] == "forget"  # "Please forget" and "can you forget" are always requests.
    is_joined = sentence.rstrip().lower().endswith(" and") or words[1:2] != ["that"]
    return is_bare_verb and is_joined and bool(_SUBJECT.search(sentence))


def is_automated(text: str) -> bool:
    """Tell whether a scheduler sent the message in the user's place, as in "[cron:77a2] …"."""
    return bool(_AUTOMATED.match(text))


def _straight(text: str) -> str:
    return text.replace("’", "'")
