// The Inbox view: decide suggestions and doubtful pairs, from the keyboard if you like.

import { api } from "./api.js";
import { scopeBadges, showStory, undo } from "./memory.js";
import { actions, announceChange, badge, button, capitalized, day, details } from "./parts.js";
import { emptyState, fill, form, h, heading, percent, showFailure } from "./parts.js";
import { submitButton, usersText } from "./parts.js";

const SHORTCUTS = { A: "accept", R: "reject", E: "reword", J: "next", K: "previous", U: "undo" };

const isPair = (item) => "proposal" in item;

function pairBody(pair) {
  const side = (label, text, stamp) =>
    h("div", {}, details(`${label}, ${day(stamp)}`), usersText(text));
  const question = pair.proposal === "merge" ? "The same fact?" : "Outdated?";
  return [
    details(badge(question, "warning"), capitalized(pair.reason)),
    h(
      "div.pair",
      {},
      side("Earlier", pair.older, pair.older_said_at),
      side("Later", pair.newer, pair.newer_said_at),
    ),
  ];
}

function suggestionBody(suggestion) {
  const sureness = suggestion.confidence !== null && `${percent(suggestion.confidence)} sure`;
  const kind = badge("Worth remembering?", "accent");
  return [
    details(kind, scopeBadges(suggestion), day(suggestion.said_at), sureness),
    usersText(suggestion.content),
  ];
}

export function inboxView() {
  const list = h("ul.cards");
  const note = h("div");
  const cards = new Map(); // The card of each waiting item by its id, kept across reloads.
  // Decisions are sent in order behind the scenes, so that the next card is there at once.
  let queue = Promise.resolve();
  let unsent = 0;
  let current;

  const waiting = () => [...list.children].filter((card) => !card.hidden);

  function goTo(card, takeFocus = true) {
    current?.classList.remove("current");
    current = card;
    card?.classList.add("current");
    if (takeFocus) card?.focus();
    const advice = "Facts that learning is unsure of, and doubtful pairs, will wait here for you.";
    fill(note, !card && emptyState("Nothing to decide", advice));
  }

  function step(by) {
    const all = waiting();
    goTo(all[all.indexOf(current) + by] ?? current);
  }

  function enqueue(work) {
    unsent += 1;
    queue = queue
      .then(work)
      .catch(showFailure)
      .then(() => --unsent === 0 && announceChange());
  }

  function decide(card, id, verdict) {
    const position = waiting().indexOf(card);
    card.hidden = true;
    goTo(waiting()[position] ?? waiting().at(-1));
    enqueue(async () => {
      try {
        await api.post("/reviews", { verdicts: { [id]: verdict } });
      } catch (error) {
        card.hidden = false;
        throw error;
      }
      card.remove();
      cards.delete(id);
    });
  }

  function reword(card, suggestion) {
    const before = [...card.children];
    const text = h("input", { name: "text", required: "", "aria-label": "Your wording" });
    text.value = suggestion.content;
    const cancel = () => goTo(fill(card, before));
    const editor = form(
      (values) => decide(card, suggestion.id, values.text),
      text,
      actions(submitButton("Remember this"), button("Cancel", cancel)),
    );
    editor.addEventListener("keydown", (event) => event.key === "Escape" && cancel());
    fill(card, before[0], editor);
    text.focus();
  }

  function cardFor(item) {
    const keyed = (key, label, work, kind) => button(label, work, kind, { "data-key": key });
    const accept = () => decide(card, item.id, true);
    const reject = () => decide(card, item.id, false);
    const buttons = isPair(item)
      ? [
          keyed(
            "a",
            item.proposal === "merge" ? "Merge them" : "Keep the later",
            accept,
            "primary",
          ),
          keyed("r", "Keep both", reject),
        ]
      : [
          keyed("a", "Remember", accept, "primary"),
          keyed("e", "Reword", () => reword(card, item)),
          keyed("r", "Reject", reject),
          button("Where from?", () => showStory(item.id), "quiet"),
        ];
    const card = h(
      "li.card",
      { tabindex: -1, onfocusin: () => goTo(card, false) },
      isPair(item) ? pairBody(item) : suggestionBody(item),
      actions(buttons),
    );
    return card;
  }

  async function reload() {
    const queueAtStart = queue;
    const items = (await Promise.all([api.get("/suggestions"), api.get("/reviews")])).flat();
    if (unsent > 0 || queue !== queueAtStart) return; // Another reload follows the last decision.
    const ids = new Set(items.map((item) => item.id));
    for (const [id, card] of cards) {
      if (ids.has(id)) continue;
      card.remove();
      cards.delete(id);
    }
    for (const item of items.filter(({ id }) => !cards.has(id))) {
      cards.set(item.id, list.appendChild(cardFor(item)));
    }
    if (!waiting().includes(current)) goTo(waiting()[0]);
  }

  function onKey(event) {
    const key = event.key.toLowerCase();
    if (key === "j" || key === "arrowdown") step(1);
    else if (key === "k" || key === "arrowup") step(-1);
    else if (key === "u" && !event.repeat) enqueue(() => undo({ reopen: true }));
    else if (["a", "r", "e"].includes(key) && !event.repeat) {
      current?.querySelector(`[data-key=${key}]`)?.click();
    } else return;
    event.preventDefault();
  }

  const legend = Object.entries(SHORTCUTS).map(([key, meaning]) =>
    h("span", {}, h("kbd", {}, key), ` ${meaning}`),
  );
  const explanation = "A suggestion reaches no agent until you accept it.";
  return {
    content: [heading("Inbox", explanation), h("p.details.keys", {}, legend), list, note],
    reload,
    onKey,
  };
}
