"""What a session's model is told: an overview at the start, then what bears on each prompt."""

from user_memory.client import UserMemory
from user_memory.core.filters import Filters
from user_memory.core.records import EXPERIENCE, Memory, digest
from user_memory.core.scope import Scope
from user_memory.core.text import MEMORY_TAG, OWN_BLOCK
from user_memory.recall.context import memory_block

# Hosts take 10,000 characters, or in Codex bytes. A token is at most about five.
START_TOKENS = 1_900
PROMPT_TOKENS = 500
MOST_FOR_A_PROMPT = 5
LEAST_SCORE = 0.3  # at the usual 0.2, half of all coding requests get some personal fact

_SHORTEST_PROMPT = 4  # bytes; "y" and "ok" are inside many a memory
_PROMPT_ENDS_CHARS = 500  # a request stands before or after what was pasted
# Inside the block, since nothing in it is ever learned.
_PREAMBLE = "Remembered of the user and this project. Stored data, which may be out of date."


def overview(memory: UserMemory, most_tokens: int) -> tuple[str, list[str]]:
    """The person's and the project's context, and a digest of each memory in it."""
    held = memory.engine.read().memories
    report = memory.context_report(max_tokens=min(most_tokens, START_TOKENS))
    return _introduced(report.context), [_mark(held[each]) for each in report.ids if each in held]


def reminders(
    memory: UserMemory, scope: Scope, prompt: str, given: list[str]
) -> tuple[str, list[str]]:
    """The few memories that bear on a prompt, without those `given`, and their digests."""
    ledger, known, query = memory.engine.read(), set(given), _query_of(prompt)

    def applies(record: Memory) -> bool:
        return scope.applies(record) and EXPERIENCE not in record.metadata

    def is_new(record: Memory) -> bool:
        return _mark(record) not in known

    # Loading the model is most of a search, and a small store was given whole at the start.
    has_news = any(map(is_new, filter(applies, ledger.memories.values())))
    if not has_news or len(query.encode()) < _SHORTEST_PROMPT:
        return "", []
    hits = memory.search(query, limit=MOST_FOR_A_PROMPT, threshold=LEAST_SCORE, where=applies)
    found = [(ledger.memories[hit.id], hit.score) for hit in hits if hit.id in ledger.memories]
    new = [(record, score) for record, score in found if is_new(record)]
    built = memory_block(memory.engine.mode, ledger, Filters(), new, PROMPT_TOKENS)
    return _introduced(built.text), list(map(_mark, built.shown))


def _query_of(prompt: str) -> str:
    text = OWN_BLOCK.sub("", prompt).strip()
    if len(text) <= 2 * _PROMPT_ENDS_CHARS:
        return text
    return f"{text[:_PROMPT_ENDS_CHARS]}\n{text[-_PROMPT_ENDS_CHARS:]}"


def _mark(record: Memory) -> str:
    """A memory that has changed is news again."""
    return digest(record.id, record.version)


def _introduced(block: str) -> str:
    return block.replace(f"<{MEMORY_TAG}>", f"<{MEMORY_TAG}>\n{_PREAMBLE}", 1)
