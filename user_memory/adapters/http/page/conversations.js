// The Conversations view: list and search them, and read one with what was learned from it.

import { api } from "./api.js";
import { memoryButton, messageRow, scopeBadges, speakerOf } from "./memory.js";
import { badge, button, capitalized, counted, day, details, emptyState, h } from "./parts.js";
import { heading, link, optionsForm, pagedList } from "./parts.js";

const MESSAGES_A_PAGE = 50;
const MOST_HITS = 50;
const EXCERPT_CHARS = 280;

const excerpt = (text) => (text.length > EXCERPT_CHARS ? `${text.slice(0, EXCERPT_CHARS)}…` : text);

function linkRow(text, options, ...about) {
  const opener = h("a.text", { href: link("conversations", options), dir: "auto" }, text);
  return h("li.row", {}, h("div.grow", {}, opener, details(...about)));
}

function sessionRow({ session_id: session, last, messages, memories }) {
  const sizes = [counted(messages, "message"), memories > 0 && counted(memories, "memory")];
  return linkRow(session, { session }, day(last), sizes);
}

function hitRow(hit) {
  const options = { session: hit.session_id, message: hit.id };

  return linkRow(
    excerpt(hit.content),
    options,
    scopeBadges(hit),
    speakerOf(hit),
    day(hit.timestamp),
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
      if (query) {
        const body = { query, within: "history", limit: MOST_HITS };
        return (await api.post("/search", body)).results.map(hitRow);
      }
      // Memories that were added directly have a session too, with no message to read.
      const sessions = (await api.latest("/sessions")).filter((each) => each.messages > 0);
      return sessions.slice(page.offset, page.offset + page.limit).map(sessionRow);
    },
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
