"""What the processes of `benchmarks.stress` do, and what must be true of a user afterwards."""

import io
import json
import os
import random
import re
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from user_memory import MemoryMode, NotFoundError, UserMemoryError, VersionConflictError
from user_memory.storage.base import LeaseLapsedError

MIX = {
    "add": 6,
    "update": 3,
    "consolidate": 1,
    "import": 2,
    "record": 2,
    "learn": 2,
    "erase": 2,
    "query": 2,
    "save": 2,
    "count": 2,
    "merge": 1,
}
SCOPES = ({}, {"project": "web", "agent": "coder"}, {"project": "app", "agent": "tester"})
# Each text holds a made-up word that names its user and scope, and by which it is found and erased.
WORD = re.compile(r"zq(\d+)x(\d)[a-z]{8}k", re.IGNORECASE)
FACTS = ("I live in {}.", "I work at {}.", "I am allergic to {}.", "I have a cat named {}.")
# Long enough for the word index of a history to be stored.
REPLY = "Noted: {}. " + " ".join(map(str, range(100, 600)))


class Event(NamedTuple):
    kind: str  # "start", "done", "fault", or what was acknowledged
    user: int
    word: str = ""
    text: str = ""
    memory_id: str = ""

    @property
    def scope(self):
        return int(WORD.match(self.word)[2])


class Journal:
    """What the workers have told us. A write is told only after its call has returned."""

    def __init__(self):
        self.writes, self.erased, self.doomed = defaultdict(list), set(), set()
        self.counts = defaultdict(list)  # by user, each value that a worker's increment made
        self.done, self.faults = Counter(), defaultdict(list)
        self.started = self.lapsed = 0

    def note(self, event):
        if event.kind == "start":
            self.started += 1
        elif event.kind == "done":
            self.done[event.text] += 1
        elif event.kind == "lapsed":
            self.lapsed += 1
        elif event.kind == "fault":
            self.faults[event.word].append(event.text)
        elif event.kind == "erasing":
            self.doomed.add(event.word)
        elif event.kind == "erased":
            self.erased.add(event.word)
        elif event.kind == "count":
            self.counts[event.user].append(int(event.text))
        else:
            self.writes[event.user].append(event)

    def surviving(self, user):
        return [write for write in self.writes[user] if write.word not in self.doomed]

    def check_seen(self, user, text, scope=0):
        """Yield the faults in a text that this user was given. Scope 0 sees every scope."""
        for found in WORD.finditer(text):
            if int(found[1]) != user:
                yield Event("fault", user, "saw another user's data", found[0])
            elif scope and int(found[2]) not in (0, scope):
                yield Event("fault", user, "saw another scope's data", found[0])
            elif found[0].lower() in self.erased:
                yield Event("fault", user, "erased text remains", f"was given {found[0]}")


def memory_of(client, user, scope=0):
    modes = list(MemoryMode)
    return client.user(f"user-{user}", mode=modes[user % len(modes)], **SCOPES[scope])


class Worker:
    """Does random operations. Each `do_` method returns or yields the events to report."""

    def __init__(self, client, laptop, journal, seed):
        self.client, self.laptop = client, laptop
        self.journal, self.random = journal, random.Random(seed)

    def run(self, users, pipe):
        os.nice(10)  # the killer must not wait its turn behind all of us
        while True:
            [name], user = self.random.choices([*MIX], MIX.values()), self.random.choice(users)
            for event in self.attempt(name, user):
                pipe.send(event)  # short, and so written whole or not at all
                self.journal.note(event)

    def attempt(self, name, user):
        yield Event("start", user)
        scope = self.random.randrange(len(SCOPES))
        try:
            yield from getattr(self, f"do_{name}")(user, scope) or ()
        except LeaseLapsedError:
            yield Event("lapsed", user)  # nothing was acknowledged
        except UserMemoryError as error:
            yield Event("fault", user, "an operation failed", f"{name}: {error}"[:300])
        yield Event("done", user, text=name)

    def memory(self, user, scope=0):
        return memory_of(self.client, user, scope)

    def new_fact(self, user, scope):
        word = f"zq{user}x{scope}{''.join(self.random.choices('bcdfghjlmnprtvw', k=8))}k"
        return word, self.random.choice(FACTS).format(word.title())

    def do_add(self, user, scope):
        word, text = self.new_fact(user, scope)
        copies = self.random.choice((1, 1, 2))  # some for consolidation to merge
        ids = [self.memory(user, scope).add(text).id for _ in range(copies)]
        return [Event("memory", user, word, text, memory_id) for memory_id in ids]

    def do_update(self, user, _scope):
        added = [write for write in self.journal.surviving(user) if write.memory_id]
        if added:
            old = self.random.choice(added[-10:])
            text = f"I have been to {old.word.title()} {self.random.randrange(10**9)} times."
            with suppress(NotFoundError):  # it was merged, superseded or erased meanwhile
                self.memory(user, old.scope).update(old.memory_id, text)
                yield old._replace(text=text)

    def do_consolidate(self, user, scope):
        self.memory(user, scope).consolidate()

    def do_import(self, user, scope):
        facts = [self.new_fact(user, scope) for _ in range(2)]
        if self.random.random() < 0.3:
            kind, format, lines = "memory", "text", [text for _, text in facts]
        else:
            kind, format, lines = "message", None, []
            for word, text in facts:
                for role, said in (("user", text), ("assistant", REPLY.format(word))):
                    message = {"role": role, "content": said, "session_id": f"chat-{scope}"}
                    lines.append(json.dumps(message))
        self.memory(user, scope).import_file(io.BytesIO("\n".join(lines).encode()), format=format)
        return [Event(kind, user, word, text) for word, text in facts]

    def do_record(self, user, scope):
        word, text = self.new_fact(user, scope)
        self.memory(user, scope).record(text, session=f"chat-{scope}")
        yield Event("message", user, word, text)

    def do_learn(self, user, _scope):
        self.memory(user).learn(wait=False)

    def do_erase(self, user, scope):
        writes = self.journal.surviving(user)
        if writes:
            write = self.random.choice(writes[-20:])
            yield Event("erasing", user, write.word)  # if killed now, it may stay or go
            self.memory(user, scope and write.scope).erase(containing=write.word)
            yield Event("erased", user, write.word)

    def do_query(self, user, scope):
        neighbours = (self.journal.writes.get(other) for other in (user - 1, user, user + 1))
        query = self.random.choice(["Where do I live?", *(w[-1].text for w in neighbours if w)])
        memory = self.memory(user, scope)
        hits = memory.search(query, threshold=0, within="all")
        return self.journal.check_seen(user, repr([hits, memory.list_state()]), scope)

    def do_save(self, user, scope):
        word, text = self.new_fact(user, scope)
        self.memory(user, scope).set_state(word, {"text": text}, version=0)
        yield Event("state", user, word, text)

    def do_merge(self, user, scope):
        """The laptop keeps what is later erased here, and so offers it again at each merge."""
        away = memory_of(self.laptop, user, scope)
        (word, text), (said_word, said) = self.new_fact(user, scope), self.new_fact(user, scope)
        memory_id = away.add(text).id
        away.record(said, session=f"laptop-{scope}")
        self.memory(user).merge(self.laptop.store.path)
        yield Event("memory", user, word, text, memory_id)
        yield Event("message", user, said_word, said)

    def do_count(self, user, _scope):
        memory = self.memory(user)
        held = memory.get_state("count")
        value, version = (held.value, held.version) if held else (0, 0)
        with suppress(VersionConflictError):
            memory.set_state("count", value + 1, version=version)
            yield Event("count", user, text=str(value + 1))


def check_user(client, journal, user):
    """Learn what is pending, and then yield the faults in what is stored of the user."""
    memory = memory_of(client, user)
    memory.learn()
    engine, store = memory.engine, client.store
    ledger, messages = engine.read(), list(store.messages(memory.user_id))
    states = memory.list_state(all_scopes=True)
    yield from journal.check_seen(user, repr([ledger, messages, states]))
    if ledger.unreadable or [m.seq for m in messages] != list(range(1, len(messages) + 1)):
        yield Event("fault", user, "does not parse", "unreadable records or misnumbered messages")

    versions = [
        (version.id, engine.mode.text(version), version) for version in ledger.all_versions()
    ]
    placed = [(text, version) for _, text, version in versions] + [(m.content, m) for m in messages]
    for text, record in placed + [(state.name, state) for state in states]:
        for found in WORD.finditer(text):
            scope = SCOPES[int(found[2])]
            if (record.project, record.agent) != (scope.get("project"), scope.get("agent")):
                yield Event("fault", user, "in the wrong scope", text[:80])

    for write in journal.surviving(user):
        holders = {memory_id for memory_id, text, _ in versions if write.text.rstrip(".") in text}
        if write.kind == "state":
            copies = sum(state.value == {"text": write.text} for state in states)
        elif write.kind == "message":
            copies = sum(message.content == write.text for message in messages)
            if copies == 1 and len(holders) != 1:
                yield Event("fault", user, "not learned exactly once", write.text)
        else:
            copies = len(holders & {write.memory_id} if write.memory_id else holders)
        if copies != 1:
            yield Event("fault", user, "write doubled" if copies else "write lost", write.text)

    counts, counter = journal.counts[user], memory.get_state("count")
    if counts and (len(set(counts)) < len(counts) or not counter or counter.value < max(counts)):
        yield Event("fault", user, "increment lost", str(sorted(counts)))
