"""What the client returns besides plain records: reports, reviews, people and saved state."""

from dataclasses import field
from typing import Any, Literal

from user_memory.core.records import Json
from user_memory.results import MemoryVersion, Result, StoredMemory, StoredMessage, optional


class SessionInfo(Result):
    """A conversation's span of time, and its numbers of messages and current memories."""

    session_id: str
    first: str
    last: str
    messages: int
    memories: int


class ShareReport(Result):
    """The block of a project's facts for its team, and how it differs from the file's former one.

    Attributes:
        held_back: The ids of the project's memories that were left out, because they speak of the
            user, hold a secret or may be outdated.
    """

    file: str | None
    dry_run: bool
    block: str
    facts: int
    added: list[str]
    removed: list[str]
    held_back: list[str]


class SavedState(Result):
    """A named JSON value. Its `version` rises with each save."""

    name: str
    version: int
    created_at: str
    updated_at: str
    session_id: str | None
    project: str | None
    agent: str | None
    value: Any


class Relation(Result):
    """A relation that reads in order: "Maya", "sister of", "user". `memory_id` says so."""

    subject: str
    relation: str
    object: str
    memory_id: str


class Person(Result):
    """A person or a thing, with the other ways in which the name is written."""

    name: str
    aliases: list[str]
    relations: list[Relation]


class About(Person):
    """A person with their memories, oldest first. `others` also fit the name or the role."""

    memories: list[StoredMemory]
    others: list[str]


class Effect(Result):
    """A memory that a change wrote or retired, and why."""

    id: str
    content: str
    reason: str


class LogEntry(Result):
    """One change, which is one step for `undo`, with the ids that it wrote and retired."""

    id: str
    at: str
    action: str
    reason: str
    written: list[str]
    retired: list[str]
    undone_at: str | None
    effects: list[Effect]


class Explanation(Result):
    """How a memory came to be.

    Attributes:
        memory: Its latest version, which tells who wrote it and how surely.
        messages: The messages that it came from, each with the one before and the one after.
        versions: All its versions, oldest first.
    """

    memory: MemoryVersion
    messages: list[StoredMessage]
    versions: list[MemoryVersion]


class Retirement(Result):
    """A memory that left or changed, and the one that stays in its place, if any."""

    action: str
    id: str
    content: str
    kept_id: str | None
    kept: str | None
    reason: str


class Operation(StoredMemory):
    """A memory, and what learning did to it."""

    action: Literal["add", "update", "delete"]
    memory_id: str


class Suggestion(StoredMemory):
    """A possible fact that learning was not sure of. `accepted` is set once it is decided."""

    accepted: bool | None = optional()


class LearnReport(Result):
    """What learning read and changed.

    Attributes:
        summary: How many memories were added, updated and deleted.
        changes: What the new facts superseded, merged with or repeated.
        suggested: The possible facts that now wait for `decide`.
        unread: The number of messages in a language that the offline extractor cannot read.
        usage: The tokens that the provider counted.
        set_aside: The first and last numbers of each run of messages that was passed over.
        busy: Whether another worker had the user, and was not waited for.
    """

    user_id: str
    analyzed_turns: int
    operations: list[Operation]
    summary: dict[str, int]
    changes: list[Retirement]
    suggested: list[Suggestion]
    unread: int
    usage: dict[str, int]
    set_aside: list[list[int]] | None = optional()
    busy: bool | None = optional()


class ReviewPair(Result):
    """Two memories that consolidation was unsure of. `accepted` is set once it is decided."""

    id: str
    older: str
    newer: str
    reason: str
    proposal: Literal["merge", "supersede"]
    older_id: str
    newer_id: str
    older_said_at: str
    newer_said_at: str
    accepted: bool | None = optional()


class ResolvedConflict(Result):
    """A fact that stays, and the texts that it superseded."""

    attribute: str
    kept: str
    superseded: list[str]
    reason: str


class ConsolidationReport(Result):
    """What a consolidation changed.

    Attributes:
        deduped_count: The same number as `duplicates_removed`.
        review: The pairs that wait for a decision.
        judged: The pairs that a chat model decided in this run.
    """

    user_id: str
    initial_count: int
    final_count: int
    duplicates_removed: int
    merged_notes: list[str]
    conflicts_resolved: list[ResolvedConflict]
    deduped_count: int
    conflict_count: int
    review: list[ReviewPair]
    changes: list[Retirement]
    judged: list[ReviewPair]


class EraseReport(Result):
    """What was destroyed or, in a dry run, would be.

    Attributes:
        memories: The ids of the memories.
        states: The names of the saved states.
        source_messages: The ids of the messages that the memories came from, and that stay.
        struck: The ids of the messages that stay with a memory's words struck out.
        inside_words: How many records stay because they hold the text only inside a word.
        preview: In a dry run, the first texts that would go.
        matches: For each text of the preview, the `part` and the `passage` that match.
        copies: Our own stray copies that held it, and were removed.
        left: Other programs' copies of the files, which may still hold it.
        left_in_dify: The ids of documents that Dify could not be asked to delete yet.
    """

    user_id: str
    dry_run: bool
    memories: list[str]
    versions: int
    messages: int
    states: list[str]
    source_messages: list[str]
    struck: list[str] = field(default_factory=list)
    inside_words: int = 0
    preview: list[str]
    matches: list[Json]
    copies: list[str]
    left: list[str]
    left_in_dify: list[str]


class MergeReport(Result):
    """How much another copy changed here or, in a dry run, would.

    Attributes:
        conflicts: The `id` and `content` of each edit that lost to a later one. For a saved
            state, `kept_as` is the name under which `get_state` gives the losing value.
        copy: The path of the conflict copy, when `repair` merged one.
    """

    user_id: str
    dry_run: bool
    added: int
    updated: int
    archived: int
    erased: int
    conflicts: list[Json]
    messages_added: int
    messages_erased: int
    states: int
    copy: str | None = optional()


class RepairReport(Result):
    """What was mended, the conflict copies that were merged, and the problems that are left."""

    user_id: str
    repairs: list[str]
    merged: list[MergeReport]
    problems: list[str]


class ImportReport(Result):
    """What an import added.

    Attributes:
        skipped: How many records were left out, by the reason.
        files: For a folder or a list, how many files were read.
        files_passed_over: How many files in a folder were of no kind that can be imported.
        failed: The `file` and the `error` of each that could not be read.
    """

    user_id: str
    mode: str
    format: str | None
    dry_run: bool
    memories_added: int
    archived_added: int
    messages_added: int
    skipped: dict[str, int]
    problems: list[str]
    states_added: int | None = optional()
    files: int | None = optional()
    files_passed_over: int | None = optional()
    failed: list[dict[str, str]] | None = optional()
