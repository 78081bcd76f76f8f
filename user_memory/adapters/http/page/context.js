// The view "What the agent sees": the very context for a question, and what it leaves out.

import { api } from "./api.js";
import { memoryRow } from "./memory.js";
import { counted, emptyState, field, fill, h, heading, newestOnly, optionsForm } from "./parts.js";
import { select, valuesOf } from "./parts.js";

const MOST_LEFT_OUT = 20;
const SOURCES = [
  ["", "Memories"],
  ["all", "Memories and conversations"],
  ["history", "Conversations"],
];

/** Fetch the best answers to the question, or else the latest memories, that the context lacks. */
async function leftOutOf(report, query, project) {
  const limit = report.ids.length + MOST_LEFT_OUT;
  const candidates = query
    ? (await api.post("/search", { query, project, limit, threshold: 0 })).results
    : await api.latest("/memories", { project, limit });
  const included = new Set(report.ids);
  return candidates.filter((memory) => !included.has(memory.id)).slice(0, MOST_LEFT_OUT);
}

function contextSection({ context, tokens, ids, dropped }) {
  if (!context) {
    return emptyState("The agent is told nothing", "No memory applies, or none fits the budget.");
  }
  const size = `${counted(ids.length, "memory")} in ${counted(tokens, "token")}`;
  return [
    h("h2", {}, "The context"),
    h("p.hint", { role: "status" }, size, dropped > 0 && `; ${dropped} more did not fit`, "."),
    h("pre", {}, context),
  ];
}

export async function contextView(options) {
  const projects = Object.keys(await api.get("/projects")).map((name) => [name, name]);
  const result = h("section");
  const begin = newestOnly();
  const question = h("input.search", {
    type: "search",
    name: "q",
    value: options.q,
    placeholder: "Type a question, such as: What should I cook tonight?",
    "aria-label": "Question",
  });
  const budget = { type: "number", name: "budget", min: 1, placeholder: "The default" };
  const settings = optionsForm(
    "context",
    reload,
    question,
    field("Project", select("project", [["", "No project"], ...projects], options.project)),
    field("Budget in tokens", h("input", { ...budget, value: options.budget })),
    field("Drawn from", select("within", SOURCES, options.within)),
  );

  async function reload() {
    const isNewest = begin();
    const values = valuesOf(settings);
    const query = values.q.trim() || undefined;
    const project = values.project || undefined;
    const report = await api.post("/context", {
      query,
      project,
      max_tokens: Number(values.budget) || undefined,
      within: values.within || undefined,
    });
    const leftOut = await leftOutOf(report, query, project);
    if (!isNewest()) return;
    const reason = query ? "The closest matches" : "The latest memories";
    const leftOutSection = [
      h("h2", {}, "Left out"),
      h("p.hint", {}, `${reason} that did not fit, or that belong to another project or agent.`),
      h(
        "ul.rows",
        {},
        leftOut.map((memory) => memoryRow(memory)),
      ),
    ];
    fill(result, contextSection(report), leftOut.length > 0 && leftOutSection);
  }

  const explanation = "The text that goes into an agent's prompt, word for word.";
  return { content: [heading("What the agent sees", explanation), settings, result], reload };
}
