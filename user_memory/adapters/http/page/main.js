// Signs in, draws the navigation, and shows the view that the address names.

import { api, me, redeem, signIn, signOut } from "./api.js";
import { contextView } from "./context.js";
import { conversationsView } from "./conversations.js";
import { inboxView } from "./inbox.js";
import { memoriesView } from "./memories.js";
import { actions, button, field, fill, form, h, heading, link } from "./parts.js";
import { emptyState, newestOnly, showFailure, submitButton } from "./parts.js";
import { peopleView } from "./people.js";
import { privacyView } from "./privacy.js";
import { timelineView } from "./timeline.js";

// A view takes the options in the address. It gives its `content`, and `reload` to fetch its data.
const VIEWS = new Map([
  ["memories", { title: "Memories", open: memoriesView }],
  ["inbox", { title: "Inbox", open: inboxView }],
  ["context", { title: "What the agent sees", open: contextView }],
  ["timeline", { title: "Timeline", open: timelineView }],
  ["people", { title: "People", open: peopleView }],
  ["conversations", { title: "Conversations", open: conversationsView }],
  ["privacy", { title: "Privacy", open: privacyView }],
]);

const main = document.querySelector("main");
const navigation = document.querySelector("nav");
const inboxCount = h("span.count");
const beginShowing = newestOnly();
let shown;

async function showView() {
  const [, asked, query] = location.hash.match(/^#\/([a-z]+)\??(.*)/) ?? [];
  const name = VIEWS.has(asked) ? asked : "memories";
  const isNewest = beginShowing();
  document.title = `${VIEWS.get(name).title} · user-memory`;
  for (const tab of navigation.children) tab.ariaCurrent = tab.hash === link(name) ? "page" : null;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  navigation.querySelector("[aria-current]").scrollIntoView({ inline: "center", block: "nearest" });

  let view;
  try {
    view = await VIEWS.get(name).open(Object.fromEntries(new URLSearchParams(query)));
  } catch (error) {
    const content = [emptyState("This view could not be opened", error.message)];
    view = { content: [content, button("Try again", showView, "more")], reload() {} };
  }
  if (!isNewest()) return;
  shown = view;
  fill(main, view.content).focus({ preventScroll: true });
  scrollTo(0, 0);
  await view.reload();
}

async function countInbox() {
  const waiting = await Promise.all([api.get("/suggestions"), api.get("/reviews")]);
  fill(inboxCount, waiting.flat().length || "");
}

async function showPage() {
  const tabs = [...VIEWS].map(([name, { title }]) =>
    h("a", { href: link(name) }, title, name === "inbox" && inboxCount),
  );
  fill(navigation, tabs);
  const account = document.getElementById("account");
  fill(account, h("span", {}, me.user_id), button("Sign out", signOut, "quiet"));
  addEventListener("hashchange", showView);
  addEventListener("memory-changed", () => Promise.all([shown.reload(), countInbox()]));
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("textarea, select, dialog, input:not([type=checkbox])");
    if (!(isTyping || event.ctrlKey || event.metaKey || event.altKey)) shown?.onKey?.(event);
  });
  await showView();
  await countInbox();
}

function showSignIn() {
  const token = h("input", { type: "password", name: "token", required: "", autocomplete: "off" });
  const submit = async (values) => {
    await signIn(values.token.trim()).catch((error) => {
      throw error.status === 401 ? new Error("That token is not valid.") : error;
    });
    fill(document.getElementById("notices"));
    await showPage();
  };
  const command = (text) => h("code", {}, `user-memory ${text}`);
  const advice = [
    ["On your own machine, ", command("ui"), " opens this page already signed in. "],
    ["For a shared server, ", command("token --user NAME"), " makes a token."],
  ];
  const signInForm = form(submit, field("Token", token), actions(submitButton("Sign in")));
  fill(main, h("div.narrow", {}, heading("Sign in", advice), signInForm));
  token.focus();
}

async function start() {
  const [, code] = location.hash.match(/^#code=([\w-]+)/) ?? [];
  let codeFailure;
  if (code) {
    history.replaceState(null, "", link("memories"));
    // A used code is no obstacle if this browser was the one that used it.
    codeFailure = await redeem(code).catch((error) => error);
  }
  try {
    await signIn();
  } catch (error) {
    showSignIn();
    if (codeFailure || error.status !== 401) showFailure(codeFailure ?? error);
    return;
  }
  await showPage();
}

// Handlers are async functions, so whatever fails in any of them arrives here.
addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showFailure(event.reason);
});
addEventListener("hashchange", () => location.hash.startsWith("#code=") && location.reload());
start();
