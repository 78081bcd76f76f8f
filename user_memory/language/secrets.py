"""Keeping keys and passwords out of memories, summaries and prompts."""

import re

_NAME = (
    r"(?<![a-z])(?:pass(?:word|phrase|code|wd)s?|pwd?|(?<=[a-z]_)pass|pass(?==)"
    r"|(?:api|secret|private|access|ssh)[ _-]?keys?"
    r"|(?:access|auth|api|bearer|refresh|session|bot)[ _-]?token|client[ _-]?secret"
    r"|(?:seed|recovery) (?:phrase|codes?)|(?-i:PIN)|pin (?:code|number)|cv[vc])"
)
_PURPOSE = r"(?: (?:for|to|on|at|of)(?: [\w.'-]{1,30}){1,4}?)?"
_IS = r"""["']?(?: ?[:=]| (?:is|was|are)\b:?) *+"""
# What people say about a password without giving it away.
_REMARK = (
    r"(?:(?:an?|in|on|stored|kept|saved|managed|always|never|not|too|very|about|still) "
    r"|(?:weak|strong|long|short|wrong|incorrect|invalid|expired|required|missing|safe)(?!\S*\w))"
)
_REST_OF_SENTENCE = r"[^\n]{1,200}?(?=[.!?;]?(?:\n|$)|[.!?;]\s)"
_CODE = r"""["']?(?=\S{0,40}\d)\S{4,}"""

# After "key is", only a value that is unlike a word counts: "the key is patience" is no secret.
_KEY = r"""["'`]?(?:(?=\S{0,40}\d)[\w+/=.:~-]{8,}|[\w+/=-]{20,})"""
_RANDOM = r"(?=(?:[a-z]{0,40}\d{1,40}(?=[a-z])){2})[a-z0-9]{20,}"

_KINDS = (
    r"-----BEGIN[A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END[A-Z ]*-----|\Z)",
    # Keys that their issuers mark with a prefix.
    r"\b(?:[srp]k|gh[pousr]|github_pat|glpat|xox[a-z]|hf)[-_](?=[\w-]{0,80}\d|[\w-]{20})[\w-]{8,}",
    r"\b(?-i:AKIA|ASIA|AIza|eyJ)[\w.-]{14,}",
    r"\bbearer [\w.-]{16,}",
    r"(?<=://)[^\s/:@]{1,100}:[^\s@/]{1,200}(?=@)",
    r"\b(?-i:(?=\w{0,40}[a-z])(?=\w{0,40}[A-Z])(?=\w{0,40}\d))[a-z0-9]{32,}",
    # Keys of other issuers: a short prefix, then a long run of letters and digits in no order.
    rf"\b[a-z][a-z0-9]{{1,11}}(?:[-_.][a-z0-9]{{1,8}})?[-_.]{_RANDOM}[\w-]*",
    r"\b\d{6,12}:[\w-]{30,}",
    r"hooks\.slack\.com/services/\S+|discord(?:app)?\.com/api/webhooks/\S+",
    # Payment cards of 16 digits, and of 15 or 14.
    r"\b[2-6]\d{3}(?P<gap>[ -]?)\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?![\w-])",
    r"(?<![\w+])3[046-8]\d\d[ -]?(?:\d{6}[ -]?\d{4,5}|\d{4}[ -]\d{4}[ -]\d{3})(?![\w-])",
    # Values that the text calls a secret.
    rf"{_NAME}{_PURPOSE}{_IS}(?!{_REMARK}){_REST_OF_SENTENCE}",
    rf"{_NAME} (?:to )?{_CODE}",
    rf"(?<![a-z])(?:token|secret|pin|credentials?){_PURPOSE}{_IS}{_CODE}",
    rf"(?<![a-z])(?<!primary )(?<!foreign )(?<!sort )(?<!cache )key{_PURPOSE}{_IS}{_KEY}",
    rf"(?<!\S)(?=\S{{0,40}}\d)\S{{4,80}} (?:is|as) (?:my|the|our) (?:\w+ )?{_NAME}",
    r"(?:密码|口令|密钥|パスワード)\s*(?:是|为|は|[:：=])\s*[^\s，。]+",
)
_SECRET = re.compile("|".join(_KINDS), re.IGNORECASE)


def has_secret(text: str) -> bool:
    """Tell whether a text holds a key, password, PIN or card number, by its form or its label."""
    return bool(_SECRET.search(text))


def redacted(text: str, mark: str = "[secret removed]") -> str:
    """Return the text with `mark` in the place of each secret."""
    return _SECRET.sub(mark, text)
