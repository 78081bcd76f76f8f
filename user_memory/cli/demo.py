"""The `demo` command, which runs the real engine on sample data in a temporary store."""

import tempfile
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated
from uuid import uuid4

import typer

from user_memory.asynchronous import AsyncMemoryClient
from user_memory.cli.consolidating import report_lines
from user_memory.cli.http_server import OpenBrowser, Port, show_page
from user_memory.cli.invocation import Invocation
from user_memory.client import MemoryClient, UserMemory
from user_memory.suggestions import suggest

# Each session has its date and its facts. Each fact has the key that it gets in a card mode.
_SESSIONS = {
    "march": (
        "2025-03-03",
        {
            "I live in Leeds": "home.city",
            "Allergic to peanuts": "health.allergy",
            "I commute by tram": "work.commute",
            "My sister Maya is a vet": "family.sister",
        },
    ),
    "june": (
        "2025-06-09",
        {
            "allergic to peanuts!": "Health.allergies",
            "I moved to Bristol": "Home.City",
            "Sold my tram pass, I drive the company van to work now": "Work.Commute",
            "Maya can't stand coriander": "family.maya_dislikes",
            "Flying to Oslo on 12 July": "travel.next_trip",
        },
    ),
}
_TODAY = "2025-06-20"
_QUESTIONS = ("What food does my sister dislike?", "What is coming up next month?")

# What the page shows: how many days ago each fact was said, its text, and its key as a card.
_FACTS = (
    (320, "I live in Leeds", "home.city"),
    (300, "Allergic to peanuts", "health.allergy"),
    (280, "My sister Maya is a vet", "family.sister"),
    (260, "I commute by tram", "work.commute"),
    (210, "My manager is Priya", "work.manager"),
    (180, "Maya's husband Tom teaches chemistry", "family.brother_in_law"),
    (150, "My dog Benji is afraid of fireworks", "home.dog"),
    (120, "My friend Jonas runs a bakery in Bath", "friends.jonas"),
    (100, "I work at Norrland Freight", "work.employer"),
    (60, "I moved to Bristol", "home.city"),
    (45, "Sold my tram pass, I drive the company van to work now", "work.commute"),
    (30, "Doing two days a week for Kestrel Labs", "work.client"),
    (20, "Maya can't stand coriander", "family.maya_dislikes"),
    (4, "Prefers short answers, with the code first", "style.answers"),
)
# Its conversations: how many days ago each was, its name, its project, and its turns.
_CONVERSATIONS = (
    (
        9,
        "Dinner on Saturday",
        None,
        (
            "What can I cook for six on Saturday? Remember that I am vegetarian.",
            "A mushroom and chestnut pie feeds six, and you can make it the day before.",
            "Good idea. I might take up baking properly this winter.",
            "Then start with the pastry. Shall I write out the steps?",
        ),
    ),
    (
        2,
        "Fix the refund job",
        "acme/billing",
        (
            "The refund job failed again last night. Can you look?",
            "It timed out at the bank. I could retry each refund three times.",
            "No. Remember: Refunds are never retried automatically.",
            "Understood. I will flag the failed ones for a person to check.",
        ),
    ),
)
# Its suggestions, each with its confidence, by some words of the message that it comes from.
_SUGGESTIONS = {
    "take up baking": ("Wants to take up baking this winter", 0.7),
    "for six": ("Often cooks for guests on Saturdays", 0.4),
}


def demo_command(
    run: Invocation,
    ui: Annotated[bool, typer.Option("--ui", help="Explore sample data on the page.")] = False,
    port: Port = 0,
    open_browser: OpenBrowser = True,
) -> None:
    """Watch facts being stored, merged, superseded and found. It uses a temporary store.

    Example: user-memory demo
    """
    with nullcontext(run.store_path) if run.store_path else tempfile.TemporaryDirectory() as folder:
        # The default user is avoided, since their real memories may be in --store-path.
        settings = run.settings.replace(memory_user=run.named_user or "demo", provider="none")
        client = MemoryClient(Path(folder or ""), settings=settings)
        if ui:
            _store_samples(run, client)
            show_page(run, AsyncMemoryClient(client.store, settings=settings), port, open_browser)
        else:
            _tell_story(run, client.user(mode=run.mode))


def _days_ago(days: int) -> datetime:
    return datetime.now().astimezone() - timedelta(days=days)


def _store_samples(run: Invocation, client: MemoryClient) -> None:
    memory = client.user(mode=run.mode)
    for days, text, key in _FACTS:
        is_card, tag = memory.engine.mode.layout != "notes", key.partition(".")[0]
        at, pinned = _days_ago(days), key == "health.allergy"
        memory.add(text, key=key if is_card else None, tags=tag, at=at, pinned=pinned)
    for days, session, project, turns in _CONVERSATIONS:
        for number, text in enumerate(turns):
            role, at = ("user", "assistant")[number % 2], _days_ago(days)
            client.user(project=project).record(text, role=role, session=session, at=at)
    with run.out.progress("Reading") as progress:
        memory.learn(progress=progress)
        memory.consolidate(progress=progress)
    _suggest_samples(memory)


def _suggest_samples(memory: UserMemory) -> None:
    """Fill the inbox. Left to learning, it would be empty whenever a model is sure or missing."""
    engine, mode = memory.engine, memory.engine.mode
    messages = list(engine.store.messages(engine.user_id))
    for words, (text, confidence) in _SUGGESTIONS.items():
        said = next(message for message in reversed(messages) if words in message.content)
        draft = mode.draft(
            mode.content_from(text), said.session_id, at=said.timestamp, confidence=confidence
        )
        draft = replace(draft, sources=(said.id,), origins=(said.origin,))
        with engine.edit("process", "suggested a memory") as edit:
            suggest(edit, replace(draft, id=draft.id or str(uuid4())))


def _tell_story(run: Invocation, memory: UserMemory) -> None:
    lines = []
    for number, (session, (date, facts)) in enumerate(_SESSIONS.items(), 1):
        lines += [f"Session {number}, {date}", *(f"  add: {text}" for text in facts)]
        for text, key in facts.items():
            is_card = memory.engine.mode.layout != "notes"
            memory.add(text, key=key if is_card else None, session=session, at=date)
    with run.out.progress("Reading") as progress:
        report = memory.consolidate(progress=progress)
    lines += ["Consolidation", *(f"  {line}" for line in report_lines(report))]

    lines += [f"Session {len(_SESSIONS) + 1}, {_TODAY}"]
    answers = {asked: memory.search(asked, limit=1, as_of=_TODAY) for asked in _QUESTIONS}
    for question, hits in answers.items():
        lines += [f"  query: {question}", f"    {hits[0].content if hits else 'No match.'}"]
    context = memory.context(as_of=_TODAY)
    lines += ["Context for the prompt", *(f"  {line}" for line in context.splitlines())]
    results = [hit.to_dict() for hit in answers[_QUESTIONS[0]]]
    summary = {"report": report.to_dict(), "query": _QUESTIONS[0], "results": results}
    run.out.report(summary | {"context": context}, *lines)
