"""Each turn is applied once, whatever happens to the processors."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.model_server import Gate, as_provider, echoes, fails, says, shown
from tests.support import engine_of, texts
from user_memory import (
    BackgroundMemoryProcessor,
    ConversationHistory,
    MemoryProcessorConfig,
    ProviderError,
    create_memory_manager,
    erase,
)

server = pytest.fixture(as_provider)


def record(count, user="default_user", **place):
    history = ConversationHistory(user, **place)
    said = [f"Fact number {n}" for n in range(count)]
    for text in said:
        history.add_turn("talk", text, "Noted.")
    return said


def processor(window=2, interval=1, **place):
    config = MemoryProcessorConfig(interval, window, poll_seconds=0.01)
    return BackgroundMemoryProcessor("default_user", config=config, **place)


def stored(user="default_user", **place):
    return texts(create_memory_manager(user, **place))


def windows(server):
    opening = [r for r in server.requests if "tools" in r and len(r["messages"]) == 2]
    return [[m["text"] for m in shown(r)["new_messages"] if m["role"] == "user"] for r in opening]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_backlog_is_worked_off_in_order_and_once(server, store):
    server.default = echoes
    said = record(5, store=store)
    assert processor(store=store).process_recent_conversations()["analyzed_turns"] == 5
    assert windows(server) == [said[:2], said[2:4], said[4:]]
    assert processor(store=store).process_recent_conversations()["analyzed_turns"] == 0
    assert stored(store=store) == said


def test_racing_threads_apply_each_turn_once(server, store):
    server.default = echoes
    said = record(6, store=store)
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(processor(store=store).process_recent_conversations) for _ in range(4)]
    assert sum(run.result()["analyzed_turns"] for run in runs) == 6
    assert stored(store=store) == said


def test_racing_processes_apply_each_turn_once(server, cli):
    server.default = echoes
    said = [record(12, user, store_path=cli.store) for user in ("ada", "bo")]
    command = cli.command("process", "--all-users", "--json", "-q")
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    reports = [json.loads(line) for racer in racers for line in racer.communicate()[0].splitlines()]
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert sum(report["analyzed_turns"] for report in reports) == 24
    assert [stored(user, store_path=cli.store) for user in ("ada", "bo")] == said


# Runs a processor on one copy of the store after another, and kills each one step later.
KILL_AT_EACH_STEP = """
import itertools, os, shutil, signal, sys
from user_memory import BackgroundMemoryProcessor, MemoryProcessorConfig, UserMemoryAgent
import user_memory.consolidation.deciding, openai.resources.chat

original = sys.argv[1]
UserMemoryAgent("default_user", store_path=original)
for step in itertools.count():
    copy = shutil.copytree(original, f"{original}-{step}")
    if os.fork() == 0:
        steps = itertools.count()

        def count(event, arguments):
            writes = event == "open" and copy in str(arguments[0]) and arguments[1] != "r"
            if (writes or event in ("os.rename", "socket.connect")) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        config = MemoryProcessorConfig(context_window=1, summary_rounds=1)
        processor = BackgroundMemoryProcessor("default_user", config=config, store_path=copy)
        processor.process_recent_conversations()
        os._exit(0)
    if not os.WIFSIGNALED(status := os.wait()[1]):
        sys.exit(os.WEXITSTATUS(status))
"""


def test_a_processor_killed_at_any_step_loses_and_repeats_nothing(server, tmp_path):
    server.default = echoes
    said = record(2, store_path=tmp_path / "store")
    subprocess.run([sys.executable, "-c", KILL_AT_EACH_STEP, tmp_path / "store"], check=True)
    left_with = set()
    for copy in tmp_path.glob("store-*"):
        left_with.add(len(stored(store_path=copy)))
        processor(store_path=copy).process_recent_conversations()
        assert stored(store_path=copy) == said
    assert left_with == {0, 1, 2}


def choking_on(word, reply):
    return lambda request: (
        reply if word in json.dumps(shown(request).get("new_messages")) else echoes(request)
    )


@pytest.mark.parametrize("status", [400, 500])
def test_a_failing_batch_can_be_set_aside_and_taken_up_again(server, status):
    said = record(5)
    server.default = choking_on("number 2", fails(status))
    with pytest.raises(ProviderError, match=r"Messages 5 to 8 stay pending.*set_aside="):
        processor().process_recent_conversations()
    assert stored() == said[:2]
    assert processor().process_recent_conversations(set_aside=True)["set_aside"] == [[5, 8]]
    assert stored() == [*said[:2], said[4]]
    with pytest.raises(ProviderError):
        processor().process_recent_conversations(retry_set_aside=True)
    server.default = echoes
    assert processor().process_recent_conversations(retry_set_aside=True)["set_aside"] == []
    assert stored() == said


@pytest.mark.parametrize(("status", "set_aside"), [(401, []), (429, []), (503, [[1, 4]])])
def test_an_outage_does_not_set_the_backlog_aside(server, status, set_aside):
    record(6)
    server.default = fails(status)
    with pytest.raises(ProviderError):
        processor().process_recent_conversations(set_aside=True)
    server.default = echoes
    assert processor().process_recent_conversations()["set_aside"] == set_aside


def test_the_command_sets_aside_and_goes_on_past_a_failing_user(server, cli):
    ConversationHistory("ada", store_path=cli.store).add_message("user", "poison")
    said = record(1, "bo", store_path=cli.store)
    server.default = choking_on("poison", fails(400))
    assert "ada" in cli("process", "--all-users", code=1).stderr
    assert stored("bo", store_path=cli.store) == said
    assert "1 set aside" in cli("process", "--all-users", "--set-aside").stdout


def test_the_thread_waits_for_its_interval_and_survives_a_failure(server, caplog):
    server.default = echoes
    server.script(fails(400))
    background = processor(window=10, interval=3)
    background.start_background_processing()
    history = ConversationHistory("default_user")
    for n in range(3):
        assert not background.should_process()
        history.add_turn("talk", f"Fact {n}", "Noted.")
        background.increment_conversation_count()
    wait_until(lambda: len(stored()) == 3)
    background.stop_background_processing()
    assert windows(server) == [["Fact 0", "Fact 1", "Fact 2"]] * 2
    assert "HTTP 400" in caplog.text
    assert "user-memory" not in [thread.name for thread in threading.enumerate()]


def test_recording_and_adding_go_on_during_a_slow_call(server, store):
    server.default = echoes
    server.script(gate := Gate(echoes))
    record(1, store=store)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(processor(store=store).process_recent_conversations)
        assert gate.reached.wait(60)
        ConversationHistory("default_user", store=store).add_turn("talk", "Said meanwhile", "Yes.")
        create_memory_manager("default_user", store=store).add_memory("Added meanwhile")
        assert len(server.requests) == 1  # the call is still held
        gate.open()
    assert run.result()["analyzed_turns"] == 2
    assert stored(store=store) == ["Fact number 0", "Said meanwhile", "Added meanwhile"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_watch_finishes_its_batch_and_stops(server, cli, stop):
    server.default = echoes
    history = ConversationHistory("default_user", store_path=cli.store)
    history.add_message("user", "First")
    command = cli.command("process", "--watch", "--interval", "0.01", "-q")
    with subprocess.Popen(command, stderr=subprocess.PIPE) as watcher:
        try:
            wait_until(lambda: stored(store_path=cli.store))
            server.script(gate := Gate(echoes))
            history.add_message("user", "Second")
            assert gate.reached.wait(60)
            watcher.send_signal(stop)
            gate.open()
            assert (watcher.communicate(timeout=60)[1], watcher.returncode) == (b"", 0)
        finally:
            watcher.kill()
    assert stored(store_path=cli.store) == ["First", "Second"]


def test_processing_nothing_creates_nothing(cli):
    assert "Nothing is stored" in cli("process").stderr
    cli("process", "--all-users", code=1)
    assert not cli.store.exists()


def long_session(rounds):
    history = ConversationHistory("default_user")
    history.add_turn("talk", "The venue is Kelmscott Hall. The password is marmot-77x", "Noted.")
    for n in range(1, rounds):
        history.add_turn("talk", f"What about point {n}?", "That one is fine.")
    return history


def summaries():
    return [
        summary.content
        for summary in engine_of(create_memory_manager("default_user")).read().summaries
    ]


@pytest.mark.parametrize("limit", [("SUMMARY_ROUNDS", "6"), ("SUMMARY_CONTEXT_LENGTH", "90")])
def test_a_long_session_is_summarised_offline(words_only, monkeypatch, limit):
    monkeypatch.setenv(*limit)
    history = long_session(2)
    processor().process_recent_conversations()
    assert summaries() == []
    long_session(6)
    processor().process_recent_conversations()
    (summary,) = summaries()
    assert "Kelmscott Hall" in summary
    assert "marmot" not in summary
    assert len(history.get_session_turns("talk")) == 8
    erase(create_memory_manager("default_user"), containing="Kelmscott")
    assert summaries() == []


def test_a_models_summary_stands_in_for_the_older_turns(server, cli):
    cli.store = None
    long_session(21)
    server.default = lambda request: says("done" if "tools" in request else "They chose a venue.")
    processor(window=30).process_recent_conversations()
    assert "marmot" not in json.dumps(server.requests)
    context = cli("show", "--in", "history").stdout
    assert "They chose a venue." in context
    assert "point 20?" in context
    assert "point 3?" not in context


def test_a_failed_summary_is_reported_and_made_later(server):
    long_session(21)
    server.default = lambda request: says("done" if "tools" in request else "")
    with pytest.raises(ProviderError, match="empty summary"):
        processor(window=30).process_recent_conversations()
    server.default = says("They chose a venue.")
    assert processor().process_recent_conversations()["analyzed_turns"] == 0
    assert summaries() == ["They chose a venue."]


def test_a_long_enhanced_note_is_shortened_when_the_budget_is_short(words_only):
    manager = create_memory_manager("ada", "enhanced_notes")
    note = " ".join(f"On day {n} Ada walked to the next village." for n in range(40))
    manager.add_memory(note)
    assert note in manager.get_context_string()
    assert "[summary] On day" in manager.get_context_string(max_tokens=150)
