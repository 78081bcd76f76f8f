"""What an agent did for a request, kept so that it can look up how it went about similar ones."""

from collections.abc import Sequence
from dataclasses import replace

from user_memory import history
from user_memory.core.records import EXPERIENCE, Message
from user_memory.core.text import OWN_BLOCK, key_sentences, sentences
from user_memory.learning.batch import Batch, refused_origins

_PART_TOKENS = 80


def _gist(message: Message) -> str:
    text = OWN_BLOCK.sub("", history.as_quoted(message).content)[:20_000]
    return " ".join(key_sentences(sentences(text), _PART_TOKENS)) or text[:300]


def _tools(message: Message) -> list[str]:
    calls = (call for call in message.metadata.get("tool_calls") or () if isinstance(call, dict))
    named = (call["function"] if isinstance(call.get("function"), dict) else call for call in calls)
    return [str(call["name"]) for call in named if call.get("name")]


def stage_experience(batch: Batch, new: Sequence[Message], earlier: Sequence[Message]) -> None:
    """Stage a note of the request, the tools and the outcome for each answer of an agent.

    All answers of one task, or of one conversation without tasks, share a single memory. Otherwise
    plain chat would flood the store.
    """
    refused = refused_origins(batch.seen)
    answers = [m for m in new if m.role == "assistant" and m.metadata.get("agent_id")]
    allowed = {m.seq for m in history.on_the_record([*earlier, *new])} if answers else set()
    for answer in answers:
        agent, task = answer.metadata["agent_id"], answer.metadata.get("task_id")
        wanted = answer.visible and answer.metadata.get("long_term") is not False
        if not (wanted and answer.seq in allowed and answer.content.strip()):
            continue
        session = [m for m in (*earlier, *new) if m.session_id == answer.session_id and m.visible]
        requests = [m for m in session if m.role == "user" and m.seq < answer.seq][-1:]
        if _tools(answer) or any(request.origin in refused for request in requests):
            continue
        steps = (m for m in session if all(r.seq < m.seq for r in requests) and m.seq < answer.seq)
        tools = dict.fromkeys(name for step in steps for name in _tools(step))
        parts = [f"Request: {_gist(request)}" for request in requests]
        parts += [f"Tools: {', '.join(tools)}."] if tools else []
        same_task = (
            memory
            for memory in batch.memories.values()
            if memory.metadata.get(EXPERIENCE) == agent and memory.session_id == answer.session_id
            if memory.metadata.get("task_id") == task
        )
        current = next(same_task, None)
        text = " ".join((*parts, f"Outcome: {_gist(answer)}"))
        if current:  # Keep the latest earlier steps of the task too.
            text = f"{batch.mode.text(current)[-1500:]}\n{text}"
        memory = batch.draft(text, [*requests, answer], ["agent_experience"], current)
        batch.write(current, replace(memory, metadata=memory.metadata | {EXPERIENCE: agent}))
