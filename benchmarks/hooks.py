"""Whole hook processes at 1,000 notes and 20,000 messages, against `add` and `query`.

python benchmarks/hooks.py [--work DIR]

Each figure is the median of interleaved runs. Every round is a new session, with a transcript of
200 messages. What the end hook leaves running is waited for, untimed, before the next command.
"""

import argparse
import json
import random
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import timing

NOTES = 1_000
MESSAGES = 200  # in one conversation
EARLIER_CONVERSATIONS = 100
TARGETS = (
    ("SessionStart", "add", 1.5),
    ("SessionEnd", "add", 1.5),
    ("UserPromptSubmit", "query", 1.2),
    ("UserPromptSubmit, with nothing to look for", "add", 1),
)


def measure(system: timing.System, store: Path, count: int) -> dict[str, float]:
    home = store.parent
    environment = timing.environment(system.work) | {
        name: str(home) for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR")
    }
    times = defaultdict(list)

    def run(name: str, command: list[str | Path], event: object = None) -> str:
        started = time.perf_counter()
        printed = subprocess.check_output(
            command, input=json.dumps(event), text=True, cwd=home, env=environment
        )
        times[name].append((time.perf_counter() - started) * 1000)
        return printed

    def own(*arguments: str) -> str:
        program = system.python.with_name("user-memory")
        return run(arguments[0], [program, *arguments, "--store-path", store])

    own("install", "claude-code")
    settings = json.loads((home / "settings.json").read_text())
    hook = ["/bin/sh", "-c", settings["hooks"]["SessionStart"][0]["hooks"][0]["command"]]
    sentences = timing.notes(NOTES)
    (home / "earlier").mkdir()
    for number in range(EARLIER_CONVERSATIONS):
        write_transcript(home / f"earlier/earlier{number}.jsonl", home, sentences)
    own("import", str(home / "earlier"))
    own("hook", "--catch-up")
    for number, (note, question) in enumerate(timing.rounds(NOTES, count)):
        transcript = home / f"{number}.jsonl"
        event = {"session_id": str(number), "cwd": str(home), "transcript_path": str(transcript)}
        own("query", question, "--json")
        if "<history>" not in run(
            "SessionStart", hook, event | {"hook_event_name": "SessionStart"}
        ):
            raise SystemExit("The start hook gave no recaps.")
        prompt = {"hook_event_name": "UserPromptSubmit", "prompt": question}
        run("UserPromptSubmit", hook, event | prompt)
        run(TARGETS[-1][0], hook, event | prompt | {"prompt": "yes, commit this"})
        own("add", note)
        write_transcript(transcript, home, sentences)
        run("SessionEnd", hook, event | {"hook_event_name": "SessionEnd"})
        own("hook", "--catch-up")  # It takes its turn with the detached one, and embeds the note.
    stored = len(json.loads(own("list", "--in", "history", "--json")))
    if stored != (EARLIER_CONVERSATIONS + count) * MESSAGES:
        raise SystemExit("The end hook lost messages.")
    return {name: median(each) for name, each in times.items()}


def write_transcript(path: Path, folder: Path, sentences: list[str]) -> None:
    """Write a conversation in which each prompt gets nine replies of three sentences."""
    chance = random.Random(path.stem)
    with path.open("w") as file:
        for number in range(MESSAGES):
            role = "assistant" if number % 10 else "user"
            line = {"type": role, "uuid": f"{path.stem}-{number}", "sessionId": path.stem}
            asked = f"Why does test_step_{chance.randrange(5_000)} fail?"
            text = asked if role == "user" else " ".join(chance.sample(sentences, 3))
            print(json.dumps(line | {"cwd": str(folder), "message": {"content": text}}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="keep the seeded store here for the next run")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with timing.ours(options.work) as system, system.store(NOTES) as store:
        times = measure(system, store, options.rounds)
    rows = []
    for hook, command, most in TARGETS:
        ratio = times[hook] / times[command]
        against = f"`{command}`, {times[command]:.0f} ms"
        figures = (f"{times[hook]:.0f} ms", against, f"{ratio:.2f}", str(most))
        rows.append((f"`{hook}`", *figures, timing.verdict(ratio <= most)))
    timing.print_table(("Hook", "Time", "Against", "Ratio", "At most", "Target"), rows)
    print(f"Medians of {options.rounds} rounds. {timing.machine()}.")


if __name__ == "__main__":
    main()
