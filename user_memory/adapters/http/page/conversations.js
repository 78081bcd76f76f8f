// The Conversations view: list and search them, and read one with what was learned from it.

import { api } from "./api.js";
import { memoryButton, messageRow, scopeBadges, speakerOf } from "./memory.js";
import { badge, button, capitalized, counted, day, details, emptyState, h } from "./parts.js";
import { heading, link, optionsForm, pagedList } from "./parts.js";

const MESSAGES_A_PAGE = 50;
const CONVERSATIONS_A_PAGE = 20;
const EXCERPT_CHARS = 280;

const excerpt = (text) => (text.length > EXCERPT_CHARS ? `${text.slice(0, EXCERPT_CHARS)}…` : text);

function linkRow(text, options, ...lines) {
  const opener = h("a.text", { href: link("conversations", options), dir: "auto" }, text);
  return h("li.row", {}, h("div.grow", {}, opener, lines));
}

function recapLines({ summary, last_reply: lastReply, files, commits, still_open: stillOpen }) {
  const line = (label, text) => text && h("p.recap", {}, h("b", {}, `${label} `), excerpt(text));
  return [
    line(summary ? "Summary" : "Last reply", summary ?? lastReply),
    line("Changed", files.join(", ")),
    line("Commits", commits.join("; ")),
    line("Left open", stillOpen.filter((text) => !lastReply.includes(text)).join(" ")),
  ];
}

function sessionRow({ session_id: session, last, messages, memories }, recap) {
  const sizes = [counted(messages, "message"), memories > 0 && counted(memories, "memory")];
  const about = details(recap && scopeBadges(recap), recap?.branch, day(last), sizes);
  return linkRow(recap?.asked[0] ?? session, { session }, recap && recapLines(recap), about);
}

async function sessionRows({ limit, offset }) {
  const [sessions, recaps] = await Promise.all([
    api.latest("/sessions"),
    api.get("/recaps", { limit: offset + limit }),
  ]);
  const recapOf = new Map(recaps.map((recap) => [recap.session_id, recap]));
  // Memories that were added directly have a session too, with no message to read.
  const spoken = sessions.filter((session) => session.messages > 0).slice(offset, offset + limit);
  return spoken.map((session) => sessionRow(session, recapOf.get(session.session_id)));
}

function hitRow(hit) {
  const options = { session: hit.session_id, message: hit.id };

  return linkRow(
    excerpt(hit.content),
    options,
    details(scopeBadges(hit), speakerOf(hit), day(hit.timestamp)),
  );
}

function listOfConversations(options) {
  const search = h("input.search", {
    type: "search",
    name: "q",
    value: options.q,
    placeholder: "Search what was said",
    "aria-label": "Search conversations",
  });
  const found = pagedList({
    async fetchPage(page) {
      const query = search.value.trim();
      if (!query) return sessionRows(page);
      const body = { query, within: "history", limit: page.offset + page.limit };
      return (await api.post("/search", body)).results.slice(page.offset).map(hitRow);
    },
    pageSize: CONVERSATIONS_A_PAGE,
    place: (page, row) => page.append(row),
    whenEmpty: () =>
      search.value.trim()
        ? emptyState("Nothing like that was said", "Try other words.")
        : emptyState(
            "No conversation is recorded",
            ["Run ", h("code", {}, "user-memory install"), " to record a coding agent's, or "],
            [h("code", {}, "user-memory import"), " to bring in a chat export."],
          ),
  });
  return {
    content: [
      heading("Conversations", "What was said, and what was learned from it."),
      optionsForm("conversations", found.restart, search),
      found.element,
    ],
    reload: found.reload,
  };
}

/** Fetch all that was drawn from the messages, each with the word for its present state. */
async function learnedFrom(messages) {
  if (messages.length === 0) return [];
  const where = { sources: messages.map((message) => message.id) };
  const [current, suggested, archived] = await Promise.all(
    ["/memories", "/suggestions", "/archive"].map((path) => api.get(path, { where })),
  );
  const states = [
    ...archived.map((memory) => [memory, badge(capitalized(memory.status))]),
    ...suggested.map((memory) => [memory, badge("Suggested", "warning")]),
    ...current.map((memory) => [memory, badge("Learned", "accent")]),
  ];
  return [...new Map(states.map((state) => [state[0].id, state])).values()];
}

function oneConversation({ session, message: wanted }) {
  const list = h("ol.messages");
  const earlier = button("Show earlier messages", showEarlier, "more", { hidden: true });
  const note = h("p.hint");
  let count = 0;

  function rowFor(message, learned) {
    const marks = learned
      .filter(([memory]) => memory.sources.includes(message.id))
      .map(([memory, state]) => h("div.learned", {}, state.cloneNode(true), memoryButton(memory)));
    const row = messageRow(message, marks);
    row.classList.toggle("marked", message.id === wanted);
    return row;
  }

  async function fetchRows(offset) {
    const messages = await api.get("/messages", { session, limit: MESSAGES_A_PAGE, offset });
    const learned = await learnedFrom(messages);
    earlier.hidden = messages.length < MESSAGES_A_PAGE;
    return messages.map((message) => rowFor(message, learned));
  }

  async function showEarlier() {
    const offset = count;
    const rows = await fetchRows(offset);
    if (offset !== count) return; // A second click has fetched the same page.
    list.prepend(...rows);
    count += rows.length;
  }

  async function reload() {
    const shownBefore = count;
    const rows = await fetchRows(0);
    list.replaceChildren(...rows);
    count = rows.length;
    const lacksRows = () => count < shownBefore || (wanted && !list.querySelector(".marked"));
    while (!earlier.hidden && lacksRows()) await showEarlier();
    note.textContent = count ? "" : "This conversation has no messages. They may have been erased.";
    if (!shownBefore) list.querySelector(".marked")?.scrollIntoView({ block: "center" });
  }

  const back = h("a", { href: link("conversations") }, "All conversations");
  const erase = h("a.aside", { href: link("privacy", { session }) }, "Erase for good…");
  return { content: [heading(session, back, erase), earlier, list, note], reload };
}

export function conversationsView(options) {
  return options.session ? oneConversation(options) : listOfConversations(options);
}
