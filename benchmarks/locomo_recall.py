"""LoCoMo recall at 10 through `user-memory import` and `user-memory query`.

python benchmarks/locomo_recall.py --data DIR
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import locomo

from user_memory.search.embeddings import DEFAULT_MODEL


def recalls(conversation: locomo.Conversation, model: str) -> list[tuple[locomo.Question, float]]:
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments: str, given: str = "") -> list[str]:
            command = [sys.executable, "-m", "user_memory", *arguments, "--store-path", "store"]
            return subprocess.check_output(
                command,
                input=given,
                encoding="utf-8",
                cwd=folder,
                env=os.environ | {"EMBEDDING_MODEL": model},
            ).split("\n")[:-1]

        lines = (json.dumps(message.describe()) + "\n" for message in conversation.messages)
        Path(folder, "chat.jsonl").write_text("".join(lines))
        run("import", "chat.jsonl")
        asked = "".join(" ".join(q.text.split()) + "\n" for q in conversation.questions)
        answers = run("query", "-", "--in", "history", "--json", given=asked)
    return [
        (question, locomo.recall(question, [hit["id"] for hit in json.loads(answer)["results"]]))
        for question, answer in zip(conversation.questions, answers, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with locomo*.json")
    named = locomo.load(parser.parse_args().data)
    nameless = [chat for conversation in named for chat in locomo.without_names(conversation)]
    for model in (DEFAULT_MODEL, "none"):
        for title, conversations in ((model, named), (f"{model}, no names", nameless)):
            locomo.report(title, [each for c in conversations for each in recalls(c, model)])


if __name__ == "__main__":
    main()
