"""Several sessions from end to end, on the real engine."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

from user_memory.cli.consolidating import report_lines
from user_memory.cli.invocation import Invocation
from user_memory.client import MemoryClient

# For each session its date and what was said, with the key that a card would get.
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


def demo_command(run: Invocation) -> None:
    """Watch facts being stored, merged, superseded and found. It uses a temporary store.

    Example: user-memory demo
    """
    with nullcontext(run.store_path) if run.store_path else tempfile.TemporaryDirectory() as folder:
        # Not the default user, whose real memories may be in --store-path.
        client = MemoryClient(Path(folder or ""), settings=run.settings)
        memory = client.user(run.named_user or "demo", mode=run.mode)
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
