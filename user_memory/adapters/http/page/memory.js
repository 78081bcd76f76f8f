// One memory, wherever it appears: its row, its story, its editor, and what can be done to it.

import { api, me, memoryPath } from "./api.js";
import { actions, announceChange, ask, badge, button, capitalized, checkbox } from "./parts.js";
import { counted, day, details, field, h, link, moment, notify, openDialog } from "./parts.js";
import { percent, usersText } from "./parts.js";

const ROLES = { user: "You", assistant: "Assistant", system: "System", tool: "Tool" };

export const speakerOf = ({ name, role }) => name ?? ROLES[role] ?? role;
export const hasCards = () => me.layout !== "notes";

/** Return a card's key without the mark of its project or agent. */
export const keyOf = (card) =>
  card.project || card.agent ? card.id.replace(/@\w+$/, "") : card.id;

export const scopeBadges = ({ project, agent }) => [
  project && badge(project, "scope"),
  agent && badge(`agent ${agent}`, "scope"),
];

function summaryOf(memory) {
  return details(
    memory.pinned && badge("Pinned", "accent"),
    memory.outdated_by && badge("Possibly outdated", "warning"),
    scopeBadges(memory),
    memory.tags.map((tag) => badge(tag)),
    `${capitalized(memory.origin)} ${day(memory.said_at)}`,
    memory.confidence !== null && memory.confidence < 1 && `${percent(memory.confidence)} sure`,
    memory.expires_at && `Expires ${day(memory.expires_at)}`,
  );
}

/** Make a memory's text into a button that opens its story. `name` goes in front of a card. */
export function memoryButton(memory, name = hasCards() && keyOf(memory)) {
  const label = [name && h("b", {}, `${name}: `), memory.content];
  return button(label, () => showStory(memory.id), "text", { dir: "auto" });
}

export function memoryRow(memory, { name, before, after } = {}) {
  const body = h("div.grow", {}, memoryButton(memory, name), summaryOf(memory));
  return h("li.row", {}, before, body, after);
}

export function messageRow(message, ...extras) {
  const speaker = h("b", {}, speakerOf(message));
  return h(
    `li.message.${message.role === "user" ? "own" : "other"}`,
    {},
    details(speaker, moment(message.timestamp)),
    usersText(message.content),
    extras,
  );
}

// Changes

/** Take back the last change. With `reopen`, a pair that it settled is up for decision again. */
export async function undo({ reopen = false }) {
  const { undone } = await api.post("/undo", { reopen });
  const what = undone?.effects.length === 1 ? undone.effects[0].content : undone?.reason;
  notify(undone ? `Took back the last ${undone.action}: ${what}` : "There is nothing to undo.");
  announceChange();
}

function reportChange(text) {
  notify(text, button("Undo", undo));
  announceChange();
}

async function changeMany(verb, doneVerb, body) {
  const changed = await api.post(`/memories/${verb}`, body);
  reportChange(`${doneVerb} ${counted(changed.length, "memory")}.`);
}

export const pin = (ids, pinned) =>
  changeMany("update", pinned ? "Pinned" : "Unpinned", { ids, pinned });
export const remove = (ids) => changeMany("delete", "Deleted", { ids });
export const restore = (ids) => changeMany("restore", "Restored", { ids });

function projectField(attributes) {
  const input = h("input", {
    name: "project",
    list: "projects",
    placeholder: "None",
    ...attributes,
  });
  const known = h("datalist", { id: "projects" });
  // The dialog does not wait for the names, or the first keys typed would be lost.
  api.get("/projects").then((counts) => {
    known.append(...Object.keys(counts).map((name) => h("option", { value: name })));
  });
  return [field("Project", input), known];
}

export function move(ids) {
  const work = ({ project }) =>
    changeMany("move", "Moved", { ids, to_project: project.trim() || "none" });
  ask(
    { title: `Move ${counted(ids.length, "memory")}`, verb: "Move", work },
    projectField({ autofocus: "" }),
    h("p.hint", {}, "A memory that is in no project applies everywhere."),
  );
}

// Adding and editing

/** Return the name of the part of a card that is edited as JSON, if it has such a part. */
function jsonPartOf(memory) {
  if (memory.card) return "card";
  return "value" in memory && typeof memory.value !== "string" ? "value" : null;
}

function editorFields({ content, key, tags, pinned }) {
  const text = h("textarea", { name: "content", rows: 4, required: "", autofocus: "" });
  text.value = content ?? "";
  const keyInput = h("input", { name: "key", value: key, placeholder: "work.office.city" });
  return [
    field(hasCards() ? "Value" : "Text", text),
    hasCards() && field("Key", keyInput),
    field("Tags", h("input", { name: "tags", value: tags, placeholder: "Separated by commas" })),
    checkbox("Pin it, so that it comes first in a context", { name: "pinned", checked: pinned }),
  ];
}

export function add(project) {
  async function work(values) {
    const scope = values.project.trim() || undefined;
    await api.post("/memories", { ...values, pinned: Boolean(values.pinned), project: scope });
    reportChange("Added 1 memory.");
  }
  const fields = editorFields({});
  fields.splice(-1, 0, projectField({ value: project }));
  ask({ title: "Add a memory", verb: "Add", work }, fields);
}

function edit(memory) {
  const part = jsonPartOf(memory);
  const original = {
    content: part ? JSON.stringify(memory[part], null, 2) : memory.content,
    key: hasCards() ? keyOf(memory) : undefined,
    tags: memory.tags.join(", "),
    pinned: memory.pinned,
  };
  let seen = memory;

  async function work(values) {
    // Only what was touched is sent, so that another writer's change to the rest stays.
    const typed = Object.entries({ ...values, pinned: Boolean(values.pinned) });
    const change = Object.fromEntries(typed.filter(([name, value]) => value !== original[name]));
    if (Object.keys(change).length === 0) return;
    if (part && change.content) change.content = `{"${part}": ${change.content}}`;
    try {
      const guards = { if_version: seen.version, if_updated_at: seen.updated_at };
      await api.patch(memoryPath(memory.id), { ...change, ...guards });
    } catch (error) {
      if (error.status !== 409) throw error;
      seen = await api.get(memoryPath(memory.id));
      throw new Error(
        `Nothing was saved, because this memory has changed meanwhile. It now reads ` +
          `“${seen.content}”. Save again to put your version in its place.`,
      );
    }
    reportChange("Saved.");
  }
  const hint = part === "card" && h("p.hint", {}, "To remove a field, set it to null.");
  ask({ title: "Edit memory", verb: "Save", work }, editorFields(original), hint);
}

// Where a memory came from

function authorOf({ origin, learned_by: model }) {
  if (origin === "added") return "It was added directly, by you or by a program.";
  if (origin === "imported") return "It was imported from a file.";
  const how = model && model !== "offline" ? `by ${model}` : "offline";
  return `It was learned from a conversation, ${how}.`;
}

export function endingOf(version) {
  if (version.status === "current") return [badge("Current", "accent"), day(version.said_at)];
  const period = `${day(version.said_at)} to ${day(version.ended_at)}`;
  return [badge(capitalized(version.status)), period];
}

/** Open a dialog with a memory, the messages that it came from, its versions and its actions. */
export async function showStory(id) {
  const { memory, messages, versions } = await api.get(`${memoryPath(id)}/why`);
  const action = (label, work, kind) =>
    button(
      label,
      async () => {
        await work();
        dialog.close();
      },
      kind,
    );
  const isUndecided = (version) => ["suggested", "rejected"].includes(version.status);

  const versionRow = (version) =>
    h(
      "li.row",
      {},
      h("div.grow", {}, usersText(version.content), details(endingOf(version), version.reason)),
      version.archive_id &&
        !isUndecided(version) &&
        action("Restore", () => restore([version.archive_id])),
    );
  const sourceRow = (message) => {
    const row = messageRow(message);
    row.classList.toggle("marked", memory.sources.includes(message.id));
    return row;
  };
  const source = messages.find((message) => memory.sources.includes(message.id));
  const conversation = source && link("conversations", { session: source.session_id });

  const dialog = openDialog(
    hasCards() ? keyOf(memory) : "Memory",
    h("div.lead", {}, usersText(memory.content), summaryOf(memory)),
    memory.status === "current" &&
      actions(
        action("Edit", () => edit(memory), "primary"),
        action(memory.pinned ? "Unpin" : "Pin", () => pin([id], !memory.pinned)),
        action("Move", () => move([id])),
        action("Delete", () => remove([id])),
        h("a.aside", { href: link("privacy", { id }) }, "Erase for good…"),
      ),
    h("h3", {}, "Where it came from"),
    h("p.hint", {}, authorOf(memory), " ", source && h("a", { href: conversation }, "Open it")),
    h("ol.messages", {}, messages.map(sourceRow)),
    h("h3", {}, "Versions"),
    h("ol.rows", {}, versions.reverse().map(versionRow)),
  );
}
