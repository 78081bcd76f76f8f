// The Timeline view: the log of changes, the archive, and the memory as it was on some day.

import { api } from "./api.js";
import { endingOf, memoryButton, memoryRow, restore, scopeBadges, undo } from "./memory.js";
import { ask, badge, button, capitalized, counted, details, emptyState, field } from "./parts.js";
import { h, heading, link, moment, notify, optionsForm, pagedList, usersText } from "./parts.js";

const MOST_EFFECTS = 5;
const LEARNING = ["process", "extract"];

const actionOf = ({ action }) => (LEARNING.includes(action) ? "Learn" : capitalized(action));

function effectsOf(change) {
  const isRetired = ({ id }) => change.retired.includes(id) && !change.written.includes(id);
  const lines = change.effects.slice(0, MOST_EFFECTS).map((effect) => {
    const line = memoryButton(effect);
    // Learning puts its suggestions straight into the archive, which is not the end of a fact.
    line.classList.toggle("retired", isRetired(effect) && !LEARNING.includes(change.action));
    return [line, isRetired(effect) && effect.reason !== change.reason && details(effect.reason)];
  });
  const others = change.effects.length - MOST_EFFECTS;
  return [lines, others > 0 && details(`and ${counted(others, "other memory")}`)];
}

async function askToUndo() {
  const { undone: change } = await api.post("/undo", { dry_run: true });
  if (!change) return notify("There is nothing to undo.");
  ask(
    { title: "Take back this change?", verb: "Undo", work: undo },
    details(badge(actionOf(change)), moment(change.at), change.reason),
    change.effects.slice(0, MOST_EFFECTS).map((effect) => usersText(effect.content)),
  );
}

function changesTab() {
  const row = (change) => {
    const summary = details(
      badge(actionOf(change), change.undone_at ? "neutral" : "accent"),
      moment(change.at),
      change.undone_at && badge("Undone", "warning"),
    );
    const effects = change.effects.length ? effectsOf(change) : usersText(change.reason);
    return h("li.event", {}, summary, effects);
  };
  const changes = pagedList({
    fetchPage: (page) => api.latest("/log", page),
    place: (page, change) => page.append(row(change)),
    whenEmpty: () => emptyState("Nothing has changed yet", "Each change will be listed here."),
  });
  changes.list.className = "events";
  return { content: changes.element, reload: changes.reload };
}

function archiveTab() {
  const row = (version) => {
    const ending = details(endingOf(version), scopeBadges(version), version.reason);
    return h(
      "li.row",
      {},
      h("div.grow", {}, memoryButton(version), ending),
      button("Restore", () => restore([version.archive_id])),
    );
  };
  const advice = "What is deleted, replaced or expired comes here, and can be restored.";
  const archive = pagedList({
    fetchPage: (page) => api.latest("/archive", page),
    place: (page, version) => page.append(row(version)),
    whenEmpty: () => emptyState("The archive is empty", advice),
  });
  return { content: archive.element, reload: archive.reload };
}

function pastTab(options) {
  const date = h("input", { type: "date", name: "day", value: options.day });
  const memories = pagedList({
    fetchPage: (page) => api.latest("/memories", { as_of: date.value, ...page }),
    place: (page, memory) => page.append(memoryRow(memory)),
    whenEmpty: () => emptyState("Nothing was known then", "Try a later day."),
  });
  const tab = h("input", { type: "hidden", name: "tab", value: "past" });
  const picker = optionsForm("timeline", memories.restart, tab, field("What held on", date));
  return { content: [picker, memories.element], reload: memories.reload };
}

const TABS = [
  { name: undefined, title: "Changes", open: changesTab },
  { name: "archive", title: "Archive", open: archiveTab },
  { name: "past", title: "On a day", open: pastTab },
];

export function timelineView(options) {
  const chosen = TABS.find((tab) => tab.name === options.tab) ?? TABS[0];
  const tabs = TABS.map((tab) => {
    const href = link("timeline", { tab: tab.name });
    return h("a", { href, "aria-current": tab === chosen && "page" }, tab.title);
  });
  const { content, reload } = chosen.open(options);
  const undoButton = button("Undo the last change", askToUndo);
  return {
    content: [
      heading("Timeline", "How facts began, changed and ended.", undoButton),
      h("nav.tabs", { "aria-label": "Timeline" }, tabs),
      content,
    ],
    reload,
  };
}
