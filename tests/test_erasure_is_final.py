"""Random days on two laptops: what is erased never returns, and nothing else is lost.

Each fact holds a made-up word of its own. The test keeps its own account of which words each laptop
has erased or heard of as erased, and compares the stores with that. ERASURE_SEEDS=200 runs more.
"""

import io
import json
import os
import random
import re
import subprocess
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pytest
from starlette.testclient import TestClient

from tests.in_process import QuickCli
from tests.support import REPOSITORY, Cli, files_in
from tests.test_merge import suggest
from user_memory import AsyncMemoryClient, InvalidInputError, MemoryClient, MemoryProcessorConfig
from user_memory.adapters import hooks
from user_memory.adapters.http.app import build_app
from user_memory.adapters.http.guard import Access
from user_memory.capture.sessions import Sessions
from user_memory.capture.transcripts import import_unread
from user_memory.sync.git import install_git

pytestmark = pytest.mark.usefixtures("words_only")

SEEDS = range(int(os.environ["ERASURE_SEEDS"])) if "ERASURE_SEEDS" in os.environ else (0, 7)
STEPS = 60
WORD = re.compile(r"zq[a-z]{6}k")
USER = "default_user"
# A history must be this long for its word index to be stored.
PADDING = " ".join(map(str, range(100, 2000)))


def words_in(value):
    return set(WORD.findall(str(value).lower()))


@dataclass
class Fact:
    kind: str  # "note", "message" or "state"
    session: str
    project: str | None
    added_on: "Laptop"
    partner: str | None = None  # the word of another fact in the same message


class Laptop:
    """A store in a git clone, with the three doors to it."""

    def __init__(self, top, chance, stack):
        self.top, self.folder, self.chance = top, top / "store", chance
        self.client, self.cli = MemoryClient(self.folder), QuickCli(self.folder)
        self.memory = self.client.user()
        app = build_app(AsyncMemoryClient(self.folder), Access(lambda _: None, "t"), learns=False)
        self.http = stack.enter_context(
            TestClient(app, "http://127.0.0.1", headers={"Authorization": "Bearer t"})
        )
        self.erased = set()  # the words that were erased here, or in a copy that was taken in
        self.pending = set()  # the words in transcripts that a hook has been told of

    def call(self, verb, text=None, project=None, **options):
        """Do one thing through a door that is chosen by chance, and return the answer."""
        door = self.chance.choice([self._library, self._command, self._http])
        return door(verb, text, project, {k: v for k, v in options.items() if v is not None})

    def _library(self, verb, text, project, options):
        return getattr(self.client.user(project=project), verb)(*filter(None, [text]), **options)

    def _command(self, verb, text, project, options):
        words = [{"learn": "process", "search": "query"}.get(verb, verb), *filter(None, [text])]
        for name, value in (options | {"project": project, "yes": verb == "erase"}).items():
            flag = "--" + {"everything": "all", "within": "in"}.get(name, name)
            for each in filter(None, value if isinstance(value, list) else [value]):
                words += [flag] if each is True else [flag, each]
        return self.cli(*words, "--json").stdout

    def _http(self, verb, text, project, options):
        route = {"add": "memories", "record": "messages"}.get(verb, verb)
        body = options | {"query" if verb == "search" else "content": text, "project": project}
        body = {name: value for name, value in body.items() if value}
        response = self.http.post(f"/v1/users/{USER}/{route}", json=body)
        assert response.is_success, response.text
        return response.text

    def git(self, *arguments):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *arguments]
        environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
        done = subprocess.run(command, cwd=self.top, env=environment, capture_output=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "Remember")

    def hook(self, name, session, transcript, **fields):
        """Handle an event as the `hook` command does, but for the catching up."""
        fields |= {"hook_event_name": name, "session_id": session, "cwd": str(self.top)}
        event = hooks.read_event(json.dumps(fields | {"transcript_path": str(transcript)}).encode())
        caller = hooks.Caller(
            self.client, USER, None, "agent-work", None, self.top, True, host="claude-code"
        )
        return hooks.context_for(caller, event, hooks.note_session(caller, event))

    def catch_up(self):
        import_unread(self.memory.engine, Sessions(self.client.store.location, USER))

    def held(self):
        return words_in(self.memory.export())

    def check(self):
        question = " ".join(["allergic", *sorted(self.erased)[:20]])
        answers = [
            self.call("search", question, within="all"),
            self.memory.context(question, within="all"),
            self.memory.export(),
            self.memory.log(),
        ]
        assert not self.erased & words_in(str(answers).replace(question, ""))
        for path, data in files_in(self.folder).items():
            assert not self.erased & words_in(data), path


class Days:
    """Does to two laptops what their owner might, and keeps the account."""

    def __init__(self, folder, seed, stack):
        self.folder, self.chance = folder, random.Random(seed)
        self.pulling = "--rebase" if seed % 4 == 2 else "--no-rebase"
        self.laptops = [Laptop(folder / name, self.chance, stack) for name in ("home", "work")]
        self.facts, self.backups, self.conversations = {}, [], []
        self.uncertain = set()  # They shared a message that was erased, learned from or not.
        self.retired = set()  # These were deleted or undone, and so may be only in the archive.
        home, work = self.laptops
        home.top.mkdir()
        home.git("init", "--initial-branch", "main")
        install_git(home.client.store)
        home.commit()
        home.git("clone", home.top, work.top)
        install_git(work.client.store)

    def live(self):
        steps = {
            self.add: 4,
            self.record: 5,
            self.learn: 4,
            self.suggest: 2,
            self.decide: 1,
            self.save_state: 1,
            self.delete: 1,
            self.converse: 4,
            self.catch_up: 2,
            self.back_up: 1,
            self.import_again: 3,
            self.merge: 3,
            self.pull: 1,
            self.undo: 2,
            self.erase_text: 2,
            self.erase_ids: 3,
            self.erase_session: 2,
            self.erase_archive: 1,
            self.erase_project: 1,
            self.erase_user: 0.5,
        }
        for step in self.chance.choices(list(steps), steps.values(), k=STEPS):
            laptop = self.chance.choice(self.laptops)
            print(laptop.top.name, step.__name__)  # pytest shows these lines after a failure
            step(laptop)
            laptop.check()

    def other(self, laptop):
        return self.laptops[laptop is self.laptops[0]]

    def new_fact(self, laptop, kind, session=None, project=None):
        word = f"zq{''.join(self.chance.choices('bcdfghjlmnprtvw', k=6))}k"
        if session is None:
            session, project = self.chance.choice([("s1", None), ("s2", None), ("s3", "web")])
        self.facts[word] = Fact(kind, session, project, laptop)
        return word, {"session": session, "project": project}

    # Storing

    def add(self, laptop):
        word, place = self.new_fact(laptop, "note")
        laptop.call("add", f"Owns a {word}", **place)

    def record(self, laptop):
        word, place = self.new_fact(laptop, "message")
        text = f"I am allergic to {word}."
        if self.chance.random() < 0.4:
            second, _ = self.new_fact(laptop, "message", **place)
            self.facts[word].partner, self.facts[second].partner = second, word
            text += f" I am allergic to {second}."
        laptop.call("record", text, **place)
        if self.chance.random() < 0.3:
            laptop.call("record", f"{PADDING} So no {word}.", role="assistant", **place)

    def learn(self, laptop):
        if self.chance.random() < 0.3:
            laptop.memory.learn(again=True, config=MemoryProcessorConfig(summary_rounds=2))
        else:
            laptop.call("learn")

    def suggest(self, laptop):
        word, place = self.new_fact(laptop, "message")
        memory = laptop.client.user(project=place["project"])
        suggest(memory, f"Likes {word}", memory.record(f"Any {word}?", session=place["session"]))

    def decide(self, laptop):
        waiting = laptop.memory.suggestions()[:1]
        laptop.memory.decide({each.id: self.chance.random() < 0.5 for each in waiting})

    def save_state(self, laptop):
        word, place = self.new_fact(laptop, "state")
        memory = laptop.client.user(project=place["project"])
        memory.set_state(f"plan {len(self.facts)}", [word], session=place["session"])

    def delete(self, laptop):
        if current := laptop.memory.list():
            self.retired |= words_in(laptop.memory.delete(self.chance.choice(current).id).content)

    def converse(self, laptop):
        """Talk to a coding agent in a new, a resumed or a forked conversation."""
        earlier = [each for each in self.conversations if each[0] is laptop]
        source = self.chance.choice(["startup", "resume", "fork"]) if earlier else "startup"
        session = str(uuid.uuid4())
        transcript = self.folder / f"{session}.jsonl"
        if source == "resume":
            _, session, transcript = self.chance.choice(earlier)
        elif source == "fork":
            _, parent, original = self.chance.choice(earlier)
            transcript.write_text(original.read_text().replace(parent, session))
        self.conversations.append((laptop, session, transcript))
        assert not laptop.erased & words_in(
            laptop.hook("SessionStart", session, transcript, source=source)
        )
        word, _ = self.new_fact(laptop, "message", session, "agent-work")
        with transcript.open("a") as file:
            for role, text in (("user", f"I am allergic to {word}."), ("assistant", f"No {word}.")):
                line = {"type": role, "uuid": str(uuid.uuid4()), "sessionId": session}
                print(json.dumps(line | {"message": {"content": text}}), file=file)
        laptop.hook("UserPromptSubmit", session, transcript, prompt="Go on")
        laptop.pending.add(word)

    def catch_up(self, laptop):
        laptop.catch_up()
        laptop.memory.learn()

    # Ways for erased text to return

    def back_up(self, laptop):
        self.backups.append(laptop.memory.export().encode())

    def import_again(self, laptop):
        transcripts = [path for owner, _, path in self.conversations if owner is laptop]
        if transcripts and self.chance.random() < 0.5:
            laptop.catch_up()
            laptop.cli("import", self.chance.choice(transcripts), "--project", "agent-work")
        elif self.backups:
            backup = self.chance.choice(self.backups)
            if self.chance.random() < 0.5:
                laptop.memory.import_file(io.BytesIO(backup))
            else:
                assert laptop.http.post(f"/v1/users/{USER}/import", content=backup).is_success

    def merge(self, laptop):
        other = self.other(laptop)
        if other.client.store.users():
            laptop.cli("merge", other.folder)
            laptop.erased |= other.erased

    def pull(self, laptop):
        other = self.other(laptop)
        laptop.commit()
        other.commit()
        laptop.git("pull", "--no-edit", self.pulling, other.top, "main")
        laptop.erased |= other.erased

    def undo(self, laptop):
        with suppress(InvalidInputError):  # It follows an erasure, or the other laptop's change.
            change = laptop.memory.undo(dry_run=True)
            laptop.call("undo")
            named = words_in(change and change.effects)
            self.retired |= named
            if change and change.action == "add":
                assert [self.facts[word].added_on for word in named] == [laptop]

    # Erasing

    def erase(self, laptop, is_taken, **selector):
        taken = {
            word for word in laptop.held() | laptop.pending if is_taken(word, self.facts[word])
        }
        print("   ", selector, taken)
        laptop.call("erase", **selector)
        laptop.erased |= taken

    def any_word(self, words):
        return self.chance.choice(sorted(words) or [None])

    def erase_text(self, laptop):
        if chosen := self.any_word(laptop.held() | laptop.pending):
            self.uncertain.add(self.facts[chosen].partner)
            self.erase(laptop, lambda word, _: word == chosen, containing=chosen)

    def erase_ids(self, laptop):
        """Erase a fact's memory or suggestion or, if it has none, its messages."""
        memory = laptop.memory
        versions = [*memory.list(), *memory.archived(), *memory.suggestions()]
        if chosen := self.any_word(words_in([each.content for each in versions])):
            ids = [each.id for each in versions if chosen in each.content]
        elif chosen := self.any_word(words_in(memory.messages())):
            ids = [each.id for each in memory.messages() if chosen in each.content]
            self.uncertain.add(self.facts[chosen].partner)
        if chosen:
            self.erase(laptop, lambda word, _: word == chosen, id=sorted(set(ids)))

    def erase_session(self, laptop):
        if chosen := self.any_word(laptop.held() | laptop.pending):
            session = self.facts[chosen].session
            self.erase(laptop, lambda _, fact: fact.session == session, session=session)

    def erase_archive(self, laptop):
        current = words_in(laptop.memory.list())
        self.erase(laptop, lambda w, fact: fact.kind == "note" and w not in current, archived=True)

    def erase_project(self, laptop):
        project = self.chance.choice(["web", "agent-work"])
        self.erase(laptop, lambda _, f: f.project == project, everything=True, project=project)

    def erase_user(self, laptop):
        self.erase(laptop, lambda *_: True, everything=True)
        assert laptop.client.users() == []


@pytest.mark.parametrize("seed", SEEDS)
def test_erasure_is_final(tmp_path, monkeypatch, seed):
    monkeypatch.setenv("MEMORY_MODE", ["notes", "json_cards", "advanced_json_cards"][seed % 3])
    with ExitStack() as stack:
        days = Days(tmp_path, seed, stack)
        days.live()
        home, work = days.laptops
        Cli(home.folder)("hook", "--catch-up")
        days.catch_up(work)
        for laptop in (home, work, home):
            days.merge(laptop)
        for laptop in days.laptops:
            laptop.memory.learn(again=True)
            laptop.check()
            expected = days.facts.keys() - laptop.erased - days.uncertain
            assert expected - laptop.held() == set()
            notes = {word for word in expected - days.retired if days.facts[word].kind == "note"}
            assert notes - words_in(laptop.memory.list()) == set()
