// The Privacy view: switch capture by project, export, and erase after a preview.

import { api, me } from "./api.js";
import { actions, announceChange, ask, badge, capitalized, checkbox, counted } from "./parts.js";
import { details, field, fill, form, h, heading, notify, select } from "./parts.js";
import { submitButton, usersText } from "./parts.js";

const FORMATS = new Map([
  ["json", { label: "Everything, as a backup (JSON)", file: "memory.json" }],
  ["markdown", { label: "Memories, to read (Markdown)", file: "memories.md" }],
  ["csv", { label: "Memories, as a table (CSV)", file: "memories.csv" }],
  ["history-csv", { label: "Messages, as a table (CSV)", file: "messages.csv" }],
]);
// The selectors of `erase`. Those with a `needs` take a text, which that word describes.
const SELECTORS = new Map([
  ["containing", { label: "All that mentions…", needs: "Words" }],
  ["session", { label: "A conversation", needs: "Its name" }],
  ["id", { label: "One memory or message", needs: "Its id" }],
  ["archived", { label: "The archive" }],
  ["everything", { label: "Everything about me" }],
]);

const choicesOf = (table) => [...table].map(([value, { label }]) => [value, label]);
const panel = (title, explanation, ...children) =>
  h("section.card", {}, h("h2", {}, title), h("p.hint", {}, explanation), children);

function captureSwitch([project, isOn]) {
  async function onchange({ target }) {
    const capture = target.checked;
    try {
      await api.put("/capture", { project, capture });
    } catch (error) {
      target.checked = !capture;
      throw error;
    }
    notify(`Capture is ${capture ? "on" : "off"} for ${project}.`);
  }
  return checkbox(project, { role: "switch", checked: isOn, onchange });
}

async function captureSwitches() {
  if (!me.is_operator) {
    const command = h("code", {}, "user-memory capture off");
    return h("p", {}, "Run ", command, " in a project, on the machine where your agent works.");
  }
  const projects = Object.entries(await api.get("/capture"));
  return projects.length ? projects.map(captureSwitch) : h("p", {}, "There is no project yet.");
}

async function download({ format }) {
  const href = URL.createObjectURL(await api.file("/export", { format }));
  h("a", { href, download: FORMATS.get(format).file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function amountOf({ memories, versions, messages, states, struck }) {
  const earlierVersions = versions - memories.length;
  const amounts = [
    memories.length > 0 && counted(memories.length, "memory"),
    earlierVersions > 0 && counted(earlierVersions, "earlier version"),
    messages > 0 && counted(messages, "message"),
    states.length > 0 && counted(states.length, "saved state"),
    struck.length > 0 && `its words in ${counted(struck.length, "message")}`,
  ];
  return new Intl.ListFormat("en").format(amounts.filter(Boolean));
}

function matchRow({ kind, text, part, passage }) {
  const place = part && passage && !text.includes(passage) && `In its ${part}: ${passage}`;
  const about = details(badge(capitalized(kind)), place);
  return h("li.row", {}, h("div.grow", {}, usersText(text), about));
}

async function previewErasure(selector, whenErased) {
  const rehearse = () => api.post("/erase", { ...selector, dry_run: true });
  const preview = await rehearse();
  const spared =
    preview.inside_words > 0 &&
    `This leaves ${counted(preview.inside_words, "record")} with the text inside a longer word.`;
  if (!amountOf(preview)) return notify(`Nothing matches, so nothing would go. ${spared || ""}`);

  async function work() {
    if (JSON.stringify(await rehearse()) !== JSON.stringify(preview)) {
      throw new Error("What matches has changed, so nothing was erased. Cancel and preview again.");
    }
    const report = await api.post("/erase", selector);
    const leftovers = [...report.left, ...report.left_in_dify].join(", ");
    whenErased([
      `Erased ${amountOf(report)}.`,
      leftovers && ` These copies may still hold it, and are yours to remove: ${leftovers}`,
    ]);
    announceChange();
  }
  const total = preview.versions + preview.messages + preview.states.length;
  const isPartial = preview.matches.length < total;
  ask(
    { title: "Erase for good?", verb: "Erase for good", kind: "danger", work },
    h("p", {}, `This destroys ${amountOf(preview)}. It cannot be undone.`),
    spared && h("p.hint", {}, spared),
    preview.matches.length > 0 && h("ul.rows", {}, preview.matches.map(matchRow)),
    isPartial && h("p.hint", {}, "Each text is shown once, and a long list is cut short."),
  );
}

function erasureForm(options) {
  const linked = ["id", "session"].find((name) => options[name]);
  const kind = select("kind", choicesOf(SELECTORS), linked);
  const text = h("input", { name: "text", value: options[linked], autocomplete: "off" });
  const textField = field("", text);
  const insideWords = checkbox("Match inside words too", { name: "inside" });
  const outcome = h("p", { role: "status" });

  function adapt() {
    const { needs } = SELECTORS.get(kind.value);
    fill(textField.firstChild, needs);
    textField.hidden = !needs;
    text.required = Boolean(needs);
    insideWords.hidden = kind.value !== "containing";
  }
  kind.addEventListener("change", adapt);
  adapt();

  function preview(values) {
    const selector = { [values.kind]: textField.hidden || values.text };
    if (values.inside && !insideWords.hidden) selector.inside_words = true;
    return previewErasure(selector, (words) => {
      text.value = "";
      fill(outcome, words);
    });
  }
  const fields = h("div.options", {}, field("What to erase", kind), textField);
  return form(preview, fields, insideWords, actions(submitButton("Preview", "plain")), outcome);
}

export function privacyView(options) {
  const switches = h("div.stack");
  const format = h("div.options", {}, field("Format", select("format", choicesOf(FORMATS))));
  const exporting = form(download, format, actions(submitButton("Download", "plain")));
  const erasing = "Deleting keeps a memory in the archive. Erasing destroys it, after a preview.";
  const panels = [
    panel("Capture", "Whether a coding agent's conversations in a project are recorded.", switches),
    panel("Export", "Take a copy of your data with you.", exporting),
    panel("Erase", erasing, erasureForm(options)),
  ];
  return {
    content: [heading("Privacy", "You decide what is kept."), h("div.cards", {}, panels)],
    async reload() {
      fill(switches, await captureSwitches());
      if (options.id || options.session) panels.at(-1).querySelector("button").focus();
    },
  };
}
