"""The page, in a real browser. The tests share one browser and one server, and each has a user."""

import re
from dataclasses import replace
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.http_server import TOKEN, ok, serving
from tests.support import files_holding
from user_memory import MemoryClient, Settings
from user_memory.adapters.http.tokens import UserTokens
from user_memory.core.ledger import review_id
from user_memory.core.records import Review
from user_memory.suggestions import suggest

pytestmark = pytest.mark.xdist_group("page")
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;"
_numbers = count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("page")
    settings = dict.fromkeys(("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"), str(home))
    with serving("--store-path", home / "store", "--no-learn", **settings) as running:
        running.store = home / "store"
        running.library = MemoryClient(running.store, settings=Settings(embedding_model="none"))
        yield running


@pytest.fixture(scope="module")
def tab(chromium):
    with sync_playwright() as playwright:
        # Emulating a graphics card would only slow the tests down.
        flags = ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        opened, problems = browser.new_page(locale="en-GB"), []
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("dialog", lambda dialog: problems.append(dialog))
        opened.on("console", lambda line: "Failed to load" in line.text or problems.append(line))
        opened.on("request", lambda sent: "//127.0.0.1:" in sent.url or problems.append(sent.url))
        yield opened, problems


@pytest.fixture
def page(tab, server):
    """The tab, signed out. It must meet no script error, breach of its policy or foreign host."""
    opened, problems = tab
    opened.set_viewport_size({"width": 1000, "height": 700})
    opened.goto(f"{server.url}/page/icon.svg")
    opened.evaluate("sessionStorage.clear()")
    problems.clear()
    yield opened
    assert problems == []


@pytest.fixture
def memory(server):
    return server.library.user(f"user {next(_numbers)}/王")


@pytest.fixture
def visit(server, page, memory):
    """Opens a view with the token of the test's user."""
    token, _ = UserTokens(server.library).issue(memory.user_id)
    page.evaluate("token => sessionStorage.setItem('user-memory-token', token)", token)
    return lambda view: page.goto(f"{server.url}/#/{view}")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def rows(page):
    return page.locator("main .row .text")


def contents(memory, **selection):
    return [each.content for each in memory.list(**selection)]


def fill_inbox(memory, texts, pair):
    """Put suggestions and a doubtful pair there without a model, whose verdicts may change."""
    ids = [each.id for each in memory.add_many(pair)]
    with memory.engine.edit("process", "learned") as edit:
        for number, text in enumerate(texts):
            draft = memory.engine.mode.draft(text, confidence=0.9 - number / 100)
            suggest(edit, replace(draft, id=f"suggestion-{number}"))
        older, newer = (edit.ledger.memories[each] for each in ids)
        pair_id = review_id(older, newer)
        edit.set_reviews([Review(pair_id, older.id, newer.id, newer.id, "they may conflict")])


def test_memories_are_found_filtered_and_changed_together(page, visit, memory):
    memory.add_many(["Keeps bees", "Sells honey"], tags="garden", at="2025-01-01")
    memory.add("Rows on Sundays")
    visit("memories")
    page.get_by_label("Search memories").press_sequentially("hon")
    expect(rows(page)).to_have_text(["Sells honey"])
    page.get_by_label("Search memories").clear()
    press(page, "Filters")
    page.get_by_label("Tag").select_option("garden")
    expect(page).to_have_url(re.compile(r"memories\?tag=garden$"))
    page.reload()
    expect(rows(page)).to_have_text(["Sells honey", "Keeps bees"])

    page.get_by_label("Select all shown").check()
    press(page, "Move")
    page.keyboard.type("hive\n")
    expect(page.locator("main .badge.scope")).to_have_text(["hive", "hive"])
    page.get_by_label("Select: Keeps bees").check()
    press(page, "Delete")
    expect(rows(page)).to_have_text(["Sells honey"])
    press(page, "Undo")
    expect(rows(page)).to_have_count(2)
    assert memory.projects() == {"hive": 2}


def test_a_long_list_grows_as_it_is_scrolled(page, visit, memory):
    memory.add_many(f"Fact {number}" for number in range(150))
    visit("memories")
    for size in (60, 120):
        expect(rows(page)).to_have_count(size)
        page.keyboard.press("End")
    expect(rows(page)).to_have_text([f"Fact {number}" for number in reversed(range(150))])


def test_a_failure_keeps_what_was_typed_and_an_edit_overwrites_no_other(page, visit, memory):
    visit("memories")
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
    press(page, "Add a memory")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Text", exact=True).fill("Lives in Leeds")
    dialog.get_by_label("Project").fill("/a/folder")
    press(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_contain_text("not a folder")
    dialog.get_by_label("Project").clear()
    press(dialog, "Add")

    press(page, "Lives in Leeds")
    press(page, "Edit")
    expect(page.get_by_label("Text", exact=True)).to_be_focused()
    page.get_by_label("Text", exact=True).fill("Lives in Bath")
    memory.update(memory.list()[0].id, "Lives in York", tags="home")
    press(page, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("Lives in York")
    assert contents(memory) == ["Lives in York"]
    press(page, "Save")
    press(page, "Lives in Bath")
    versions = ["Lives in Bath", "Lives in York", "Lives in Leeds"]
    expect(dialog.locator(".row .text")).to_have_text(versions)
    press(dialog, "Pin")
    expect(page.locator("main").get_by_text("Pinned")).to_be_visible()
    assert contents(memory, tags="home") == ["Lives in Bath"]


def test_cards_show_as_a_tree_and_are_edited_as_json(server, page, visit, memory):
    cards = server.library.user(memory.user_id, mode="json_cards")
    cards.add("Leeds", key="home.address.city")
    cards.add({"value": ["tea"]}, key="food.drinks.likes")
    visit("memories")
    expect(page.locator(".branch summary")).to_have_text(["food", "drinks", "home", "address"])
    press(page, "likes: tea")
    press(page, "Edit")
    page.get_by_label("Value").fill('["tea", "cocoa"]')
    press(page, "Save")
    expect(rows(page).first).to_contain_text("cocoa")
    assert cards.get("food.drinks.likes").value == ["tea", "cocoa"]


def test_the_inbox_is_decided_from_the_keyboard(page, visit, memory):
    fill_inbox(memory, ["Likes tea", "Is hungry", "rows"], pair=["Drives a van", "Drives a car"])
    visit("inbox")
    expect(page.locator("nav .count")).to_have_text("4")
    expect(page.locator(".card.current")).to_contain_text("Likes tea")
    page.keyboard.type("are")
    page.get_by_label("Your wording").fill("Rows on Sundays")
    page.keyboard.type("\na")
    expect(page.get_by_text("Nothing to decide")).to_be_visible()
    expect(page.locator("nav .count")).to_have_text("")
    assert sorted(contents(memory)) == ["Drives a car", "Likes tea", "Rows on Sundays"]
    page.keyboard.press("u")
    expect(page.locator(".card.current")).to_contain_text("Drives a van")


def test_the_very_context_is_shown_with_what_was_left_out(server, page, visit, memory):
    in_project = server.library.user(memory.user_id, project="web")
    in_project.add("Deploys with make ship")
    memory.add("Keeps bees, " + "and more bees, " * 20)
    visit("context")
    page.get_by_label("Question").fill("How are deploys done?")
    page.get_by_label("Project").select_option("web")
    page.get_by_label("Budget in tokens").fill("40")
    expect(page.get_by_role("status")).to_contain_text("1 more did not fit")
    assert page.locator("pre").text_content() == in_project.context(
        "How are deploys done?", max_tokens=40
    )
    expect(rows(page)).to_contain_text(["Keeps bees"])


def test_the_timeline_shows_the_past_and_brings_it_back(page, visit, memory):
    home = memory.add("Lives in Leeds", at="2024-01-01")
    memory.update(home.id, "Lives in Bath", at="2025-01-01")
    memory.delete(memory.add("Keeps bees").id)
    visit("timeline?tab=past")
    page.get_by_label("What held on").fill("2024-06-01")
    expect(rows(page)).to_have_text(["Lives in Leeds"])
    page.get_by_role("link", name="Archive").click()
    press(page.locator(".row", has_text="Keeps bees"), "Restore")
    expect(page.locator("#notices")).to_contain_text("Restored 1 memory")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".event").first).to_contain_text("Restore")
    press(page, "Undo the last change")
    press(page.get_by_role("dialog"), "Undo")
    expect(page.locator(".event").first).to_contain_text("Undone")
    assert contents(memory) == ["Lives in Bath"]


def test_people_are_drawn_and_one_opens(page, visit, memory):
    memory.add_many(["My sister Maya is a vet", "My manager is Priya", "Maya hates coriander"])
    visit("people")
    expect(page.locator("svg .node")).to_have_text(["You", "Maya", "Priya"])
    page.locator("svg .node", has_text="Maya").click()
    expect(page.get_by_role("button", name="Maya hates coriander")).to_be_visible()


def test_a_conversation_is_found_and_shows_what_was_learned(page, visit, memory):
    said = memory.record("By the way, I keep bees.", session="garden")
    memory.record_many({"content": f"Line {n}", "session": "garden"} for n in range(60))
    memory.add("Keeps bees", sources=[said.id])
    visit("conversations")
    expect(page.locator(".row")).to_contain_text(["61 messages"])
    page.get_by_label("Search conversations").fill("bees")
    expect(page.locator(".row").first).to_contain_text("You")
    rows(page).filter(has_text="By the way").click()
    press(page.locator(".message.marked"), "Keeps bees")
    expect(page.locator("dialog .message.marked")).to_contain_text("By the way, I keep bees.")


def test_privacy_exports_and_erases_only_what_was_previewed(server, page, visit, memory):
    memory.add_many(["Owes Quillon money", "Keeps bees"])
    visit("privacy")
    with page.expect_download() as download:
        press(page, "Download")
    assert "Quillon" in download.value.path().read_text()

    page.get_by_label("Words", exact=True).fill("Quillon")
    press(page, "Preview")
    expect(page.locator("dialog .row .text")).to_have_text(["Owes Quillon money"])
    memory.add("Quillon has a boat")
    press(page, "Erase for good")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("nothing was erased")
    press(page, "Cancel")
    press(page, "Preview")
    press(page, "Erase for good")
    expect(page.get_by_role("status")).to_contain_text("Erased 2 memories")
    assert (contents(memory), files_holding(server.store, "Quillon")) == (["Keeps bees"], [])


def test_a_typed_token_signs_in_and_the_servers_own_switches_capture(server, page):
    server.library.user(project="billing").add("Uses pnpm")
    page.goto(f"{server.url}/#/privacy")
    page.get_by_label("Token").press_sequentially("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    page.get_by_role("switch", name="billing").uncheck()
    expect(page.locator("#notices")).to_contain_text("Capture is off")
    assert ok(server.client("anyone").get("/capture")) == {"billing": False}
    assert TOKEN not in page.url
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_markup_stays_text_in_every_view_and_all_fit_a_phone(server, page, visit, memory):
    scoped = server.library.user(memory.user_id, project=MARKUP, agent=MARKUP)
    said = scoped.record(MARKUP, session=MARKUP, name=MARKUP, id=MARKUP)
    text = f"My sister Maya likes {MARKUP} {'w' * 200}"
    scoped.add(text, tags=[MARKUP], session=MARKUP, sources=[said.id])
    scoped.delete(scoped.add(MARKUP).id)
    fill_inbox(memory, [f"{MARKUP}?"], pair=[f"{MARKUP} one", f"{MARKUP} two"])
    page.set_viewport_size({"width": 360, "height": 640})

    def check(place):
        expect(place).to_contain_text(MARKUP)
        assert page.locator("main img, dialog img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    views = ["memories?origin=added", "inbox", "context?q=Maya", "timeline", "timeline?tab=archive"]
    for view in (*views, "people?name=Maya", "conversations"):
        visit(view)
        expect(
            page.locator(f"#sidebar [aria-current][href='#/{view.split('?')[0]}']")
        ).to_be_visible()
        check(page.locator("main"))
    rows(page).click()
    page.locator(".learned button").click()
    check(page.get_by_role("dialog"))
    page.get_by_role("dialog").get_by_role("link", name="Erase for good").click()
    press(page, "Preview")
    check(page.get_by_role("dialog"))


def test_ui_signs_in_one_browser_for_one_user_and_no_other_site(page, server, memory, tmp_path):
    memory.add("Keeps bees")
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    arguments = ("--store-path", server.store, "--user", memory.user_id)
    with serving(*arguments, command="ui", BROWSER=str(opener)) as ui:
        page.goto(ui.link)
        expect(rows(page)).to_have_text(["Keeps bees"])
        assert page.url == f"{ui.url}/#/memories"

        def redeem(link):
            code = link.strip().partition("#code=")[2]
            return ui.client(token=None).post("/page/sign-in", headers={"sign-in-code": code})

        assert redeem(ui.link).status_code == 401
        own = ui.client(token=ok(redeem((tmp_path / "opened").read_text()))["token"])
        assert ok(own.get("/v1/me"))["user_id"] == memory.user_id
        assert own.get("/v1/users/other/memories").status_code == 403
        assert ui.client(token=TOKEN).get("/v1/me").status_code == 401
        for foreign in ({"host": "other.example"}, {"origin": "https://other.example"}):
            assert own.get("/v1/me", headers=foreign).status_code == 403
        assert "default-src 'none'" in own.get("/").headers["content-security-policy"]

        assert ui.stop() == 0
        press(page, "Keeps bees")
        expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
