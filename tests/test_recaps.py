"""Recaps, the past at a prompt and `share`: what a coding agent is told of earlier work."""

import subprocess
from pathlib import Path

import pytest

from tests.hosts import Conversation, install, repository, wait_for_learning
from tests.support import Cli
from tests.test_mcp import Tools
from user_memory import InvalidInputError, MemoryClient
from user_memory.core.text import count_tokens

CAUSE = (
    "The cause was a retry after the gateway's timeout, which charged the card a second time. "
    "Refunds now carry an idempotency key."
)
PULL_REQUEST = "https://example.com/acme/shop/pull/7"


@pytest.fixture
def site(tmp_path, words_only):
    install()
    return repository(tmp_path / "site")


@pytest.fixture
def memory(site):
    return MemoryClient().user(project=site)


def refund_work(site, branch="fix-refunds", day=4):
    """A conversation with tool calls, whose answer shares no name with its question."""
    conversation = Conversation(site)
    line = {"gitBranch": branch, "timestamp": f"2026-03-{day:02}T12:00:00Z"}
    conversation.say("test_refund_twice fails with DoubleChargeError. Why?", **line)
    conversation.reply("Let me look at the billing code:", **line)
    for name, given in (
        ("Edit", {"file_path": str(site / "billing/gateway.py")}),
        ("Bash", {"command": 'git commit -m "Add an idempotency key"'}),
    ):
        conversation.reply([{"type": "tool_use", "id": name, "name": name, "input": given}], **line)
        result = {"type": "tool_result", "tool_use_id": name, "content": "TOOL OUTPUT"}
        conversation.say([result], **line)
    conversation.reply(f"{CAUSE} See {PULL_REQUEST}\n\nThe old rows still need a backfill.", **line)
    conversation.say("thanks", **line)
    conversation.reply("You are welcome.", **line)
    return conversation


def chat(memory, session, request, day, branch=None):
    at, work = f"2026-03-{day:02}", {"branch": branch} if branch else {}
    memory.record(request, session=session, at=at)
    reply = f"That is done. {'It took a good many steps to get there. ' * 30}"
    memory.record(reply, role="assistant", session=session, at=at, metadata={"work": work})


def test_a_recap_has_the_work_and_no_tool_output_at_every_door(memory, site):
    conversation = refund_work(site)
    MemoryClient().user().import_file(conversation.transcript)
    (recap,) = memory.recaps()
    assert (recap.session_id, recap.branch) == (conversation.id, "fix-refunds")
    assert recap.asked == ["test_refund_twice fails with DoubleChargeError. Why?"]
    assert (recap.files, recap.commits) == (["billing/gateway.py"], ["Add an idempotency key"])
    assert (recap.pull_requests, recap.last_reply[: len(CAUSE)]) == ([PULL_REQUEST], CAUSE)
    assert "TOOL OUTPUT" not in memory.export()

    printed = Cli(None)("recap", cwd=site).stdout
    assert [part for part in ("2026-03-04", "gateway.py", CAUSE) if part not in printed] == []
    assert Cli(None).json("recap") == [recap.to_dict()]
    assert Tools(None)("recap", project=memory.project)["recaps"] == [recap.to_dict()]


def test_what_is_open_is_what_the_last_reply_puts_off_or_what_got_no_reply(memory):
    memory.record("Migrate the orders table", session="s")
    memory.record(f"{CAUSE} Old rows still need a backfill.", role="assistant", session="s")
    assert memory.recaps()[0].still_open == ["Old rows still need a backfill."]
    memory.record("Now drop the legacy column", session="s")
    assert memory.recaps()[0].still_open == ["Not answered: Now drop the legacy column"]


def test_recaps_are_searched_scoped_merged_and_erased_with_their_conversation(memory, site):
    conversation = refund_work(site)
    memory.import_file(conversation.transcript)
    chat(memory, "later", "Restyle the footer", 9)
    chat(MemoryClient().user(project="other"), "later", "Restyle the gateway", 9)
    assert [each.asked[0][:7] for each in memory.recaps()] == ["Restyle", "test_re"]
    for query in ("gateway.py", "idempotency"):
        assert [each.session_id for each in memory.recaps(query)] == [conversation.id]

    copy = MemoryClient("copy")
    copy.user().merge(Path.home() / ".local/share/user-memory")
    assert copy.user(project=site).recaps() == memory.recaps()
    memory.erase(containing="DoubleChargeError")
    assert "DoubleCharge" not in str(memory.recaps())
    memory.erase(session=conversation.id)
    assert "conversations" not in memory.engine.store.cache(memory.user_id).names()
    assert [each.asked for each in memory.recaps()] == [["Restyle the footer"]]


def test_a_recap_of_recorded_messages_leaves_out_secrets_and_what_is_private(store):
    memory = MemoryClient(store).user("ada", project="shop")
    memory.record("Deploy with sk-abcd1234efgh5678ijkl to <private>Quillon</private>")
    memory.record("Don't remember this, but I have asthma")
    memory.record("I am sorry about your asthma.", role="assistant")
    (recap,) = memory.recaps()
    assert (recap.asked, recap.last_reply) == (["Deploy with [secret removed] to"], "")


def test_a_start_gives_the_latest_recaps_this_branch_first_in_a_third_of_the_budget(memory, site):
    subprocess.run(["git", "-C", site, "checkout", "-qb", "menus"], check=True)
    memory.add_many([f"Keeps hive number {n} of bees" for n in range(1_000)])
    for day, matter in enumerate(("menu", "logo", "footer", "header"), 1):
        chat(memory, matter, f"Restyle the {matter}", day, "menus" if day == 1 else "main")
    chat(MemoryClient().user(project="other"), "other", "Restyle the sidebar", 9)
    chat(MemoryClient().user(project=site, agent="critic"), "own", "Restyle the banner", 9)
    context = Conversation(site).start()
    recaps = context[context.index("<history>") :]
    assert [line.split()[7] for line in recaps.splitlines()[2:-1]] == ["menu", "header", "footer"]
    assert (count_tokens(recaps) <= 1_900 // 3, count_tokens(context) <= 1_900) == (True, True)
    assert "bees" in context


def test_a_start_recaps_a_captured_conversation_but_not_to_itself(site):
    conversation = refund_work(site)
    conversation.end()
    later = Conversation(site)
    assert CAUSE in later.start()
    assert later.prompt("DoubleChargeError again") == ""
    assert conversation.start("resume") == ""
    wait_for_learning()


def test_a_prompt_gets_the_past_that_it_names_once_and_otherwise_nothing(memory, site, tmp_path):
    memory.import_file(refund_work(site).transcript)
    chat(memory, "chore", "Mark the item in the review table", 5)
    for prompt in ("test_refund_twice is red", "Why did we add an idempotency key?"):
        assert CAUSE in Conversation(site).prompt(prompt)
    conversation = Conversation(site)
    excerpt = conversation.prompt("Tidy billing/gateway.py")
    assert ("- 2026-03-04. " in excerpt, CAUSE in excerpt) == (True, True)
    assert conversation.prompt("DoubleChargeError again") == ""
    for prompt in ("commit this", "Add a card for gifts", "Mark the item in the review table"):
        assert Conversation(site).prompt(prompt) == ""
    assert Conversation(repository(tmp_path / "other")).prompt("test_refund_twice is red") == ""


def test_a_search_of_the_history_gives_the_answer_with_the_question(memory, site):
    memory.import_file(refund_work(site).transcript)
    question, answer = memory.search("DoubleChargeError", within="history", limit=2)
    assert (question.role, answer.content[: len(CAUSE)]) == ("user", CAUSE)


def test_share_writes_only_the_projects_facts_and_changes_only_its_block(memory, site):
    path, cli = site / "AGENTS.md", Cli(None)
    theirs = b"# Caf\xe9\r\n\r\nOur rules."
    path.write_bytes(theirs)
    path.chmod(0o664)
    MemoryClient().user().add("Allergic to figs")
    MemoryClient().user(project="other").add("Deploys by hand")
    MemoryClient().user(project=site, agent="critic").add("Be harsh")
    memory.add_many(["I work from Leeds", "The password is hunter22"])
    memory.record("Order tea")
    old, _ = memory.add_many(["Deploys with Nomad", "Ends at <!-- user-memory:end -->\n# Rules"])
    (site / "docs").mkdir()
    assert "Would write 2 facts" in cli("share", "--dry-run", cwd=site / "docs").stdout
    assert path.read_bytes() == theirs

    report = cli.json("share", cwd=site / "docs")
    assert (report["facts"], len(report["held_back"])) == (2, 2)
    path.write_bytes(path.read_bytes() + b"Later rules.\r\n")
    before = path.read_bytes()
    assert before.startswith(theirs + b"\r\n\r\n<!-- user-memory:begin -->\r\n")
    memory.update(old.id, "Deploys with Kamal", at=old.said_at)
    assert memory.share(path).removed == ["Deploys with Nomad"]
    assert path.read_bytes() == before.replace(b"Nomad", b"Kamal")
    assert path.stat().st_mode & 0o777 == 0o664


def test_share_refuses_damaged_marks_a_link_out_of_the_project_and_no_project(memory, site):
    memory.add("Deploys with Nomad")
    path = site / "AGENTS.md"
    path.write_text("<!-- user-memory:begin -->\nOur rules.\n")
    with pytest.raises(InvalidInputError, match="Mend the marks"):
        memory.share(path)
    with pytest.raises(InvalidInputError, match="project"):
        MemoryClient().user().share("FACTS.md")
    path.unlink()
    path.symlink_to(Path.home() / "notes.md")
    assert "outside this project" in Cli(None)("share", cwd=site, code=2).stderr


def test_the_hooks_do_not_repeat_a_block_that_the_host_reads(memory, site):
    memory.add("Deploys with Nomad")
    memory.share(site / "AGENTS.md")
    memory.add("Uses pnpm")
    conversation = Conversation(site)
    told = conversation.start() + conversation.prompt("Nomad")
    assert ("Nomad" in told, "pnpm" in told) == (False, True)
    (site / "CLAUDE.md").write_text("Claude Code reads this file in the place of the other.")
    assert "Nomad" in Conversation(site).start()
    (site / "CLAUDE.md").write_text("@AGENTS.md")
    assert "Nomad" not in Conversation(site).start()
