// The Memories view: search, filter, and change one memory or many.

import { api, me } from "./api.js";
import { add, hasCards, keyOf, memoryRow, move, pin, remove } from "./memory.js";
import { button, checkbox, emptyState, field, fill, h, heading, optionsForm } from "./parts.js";
import { pagedList, select, showFailure, valuesOf } from "./parts.js";

const NO_PROJECT = "none";
const MOST_RELATED = 20;
const CARDS_A_PAGE = 1000;
const ORIGINS = [
  ["", "Any"],
  ["added", "Added"],
  ["learned", "Learned"],
  ["imported", "Imported"],
];
const ORDERS = [
  ["", "Newest first"],
  ["confidence", "Least sure first"],
];

/** Offer each name with its count, and keep the chosen one even if nothing has it any more. */
function offer(list, counts, chosen, ...fixed) {
  const labels = new Map(fixed);
  for (const [name, count] of Object.entries(counts)) labels.set(name, `${name} (${count})`);
  if (chosen && !labels.has(chosen)) labels.set(chosen, chosen);
  fill(
    list,
    [...labels].map(([value, label]) => h("option", { value }, label)),
  ).value = chosen ?? "";
}

/** Turn the form's values into the arguments that both listing and searching take. */
function selectionOf({ project, tag, origin, since, until }) {
  return {
    where: project ? { project: project === NO_PROJECT ? null : project } : {},
    tags: tag ? [tag] : undefined,
    origin: origin || undefined,
    since: since || undefined,
    until: until || undefined,
  };
}

/** Return the list inside the tree's branch of that name, and make the branch if it is new. */
function branchOf(list, name) {
  const branches = [...list.children];
  const existing = branches.find((branch) => branch.dataset.name === name);
  if (existing) return existing.querySelector("ul");
  const inner = h("ul");
  const folder = h("details", { open: "" }, h("summary", {}, name), inner);
  const next = branches.find((branch) => branch.dataset.name.localeCompare(name) > 0);
  list.insertBefore(h("li.branch", { "data-name": name }, folder), next ?? null);
  return inner;
}

export function memoriesView(options) {
  const search = h("input.search", {
    type: "search",
    name: "q",
    value: options.q,
    placeholder: "Search memories",
    "aria-label": "Search memories",
  });
  const projects = h("select", { name: "project" });
  const tags = h("select", { name: "tag" });
  const offerNames = (projectCounts, tagCounts, chosen) => {
    offer(projects, projectCounts, chosen.project, ["", "Any"], [NO_PROJECT, "No project"]);
    offer(tags, tagCounts, chosen.tag, ["", "Any"]);
  };
  offerNames({}, {}, options);
  const narrowing = h(
    "div.filters",
    {},
    field("Project", projects),
    field("Tag", tags),
    field("Origin", select("origin", ORIGINS, options.origin)),
    field("From", h("input", { type: "date", name: "since", value: options.since })),
    field("To", h("input", { type: "date", name: "until", value: options.until })),
    field("Order", select("order", ORDERS, options.order)),
  );
  const showFilters = (isShown) => {
    narrowing.hidden = !isShown;
    toggle.ariaExpanded = isShown;
  };
  const toggle = button("Filters", () => showFilters(narrowing.hidden));
  showFilters(Object.keys(options).some((name) => name !== "q"));
  const filters = optionsForm(
    "memories",
    () => refresh(memories.restart),
    search,
    toggle,
    narrowing,
  );

  // Choosing several memories

  const boxes = () => [...element.querySelectorAll(".row > input")];
  const chosenIds = () => boxes().flatMap((box) => (box.checked ? [box.value] : []));
  const chooseAll = checkbox("Select all shown", {
    onchange({ target }) {
      for (const box of boxes()) box.checked = target.checked;
      showChoice();
    },
  });
  const choiceActions = h("div.actions");
  let lastBox;

  function showChoice() {
    const ids = chosenIds();
    const all = chooseAll.firstChild;
    all.checked = ids.length > 0 && ids.length === boxes().length;
    all.indeterminate = ids.length > 0 && !all.checked;
    chooseAll.hidden = boxes().length === 0;
    const buttons = [
      h("b", { role: "status" }, `${ids.length} selected`),
      button("Pin", () => pin(ids, true)),
      button("Unpin", () => pin(ids, false)),
      button("Move", () => move(ids)),
      button("Delete", () => remove(ids)),
    ];
    fill(choiceActions, ids.length > 0 && buttons);
  }

  function onChoose({ target, shiftKey }) {
    const all = boxes();
    if (shiftKey && all.includes(lastBox)) {
      const [first, last] = [all.indexOf(lastBox), all.indexOf(target)].sort((a, b) => a - b);
      for (const box of all.slice(first, last)) box.checked = target.checked;
      all[last].checked = target.checked;
    }
    lastBox = target;
    showChoice();
  }

  function choosableRow(memory, name) {
    const label = `Select: ${memory.content.slice(0, 80)}`;
    const box = { type: "checkbox", value: memory.id, "aria-label": label, onclick: onChoose };
    return memoryRow(memory, { name, before: h("input", box) });
  }

  // The memories that hold the typed text come at once, and those like it in meaning follow.

  const related = h("section");
  const memories = pagedList({
    pageSize: hasCards() ? CARDS_A_PAGE : undefined,
    fetchPage(page) {
      const values = valuesOf(filters);
      const selection = selectionOf(values);
      if (values.q.trim()) selection.where.or = holding(values.q);
      return api.latest("/memories", { ...selection, order: values.order, ...page });
    },
    place(page, memory) {
      if (!hasCards()) return page.append(choosableRow(memory));
      const parts = keyOf(memory).split(".");
      const folders = parts.splice(0, me.layout === "json_cards" ? 2 : 1);
      folders
        .reduce(branchOf, memories.list.firstChild)
        .append(choosableRow(memory, parts.join(".")));
    },
    whenEmpty() {
      const { q, order, ...conditions } = valuesOf(filters);
      if (q.trim()) return h("p.hint.padded", {}, "No memory holds these very words.");
      if (Object.values(conditions).some(Boolean)) {
        return emptyState("No memory fits these filters", "Widen them to see more.");
      }
      return emptyState(
        "Nothing is remembered yet",
        ["Add a memory here, or run ", h("code", {}, "user-memory install")],
        " so that your coding agent learns as you work.",
      );
    },
  });

  function holding(text) {
    const parts = ["content", "tags", ...(hasCards() ? ["id"] : [])];
    return parts.map((part) => ({ [part]: { contains: text.trim() } }));
  }

  async function showRelated() {
    const values = valuesOf(filters);
    if (!values.q.trim()) return;
    const selection = selectionOf(values);
    selection.where.not = { or: holding(values.q) };
    const body = { ...selection, query: values.q, limit: MOST_RELATED };
    const { results } = await api.post("/search", body);
    const isStillAsked = JSON.stringify(values) === JSON.stringify(valuesOf(filters));
    if (!isStillAsked || results.length === 0) return;
    const rows = results.map((memory) => choosableRow(memory));
    fill(related, h("h2", {}, "Related"), h("ul.rows", {}, rows));
    showChoice();
  }

  async function refresh(load) {
    await load();
    fill(related);
    showChoice();
    showRelated().catch(showFailure);
  }

  const choiceBar = h("div.choice", {}, chooseAll, choiceActions);
  const element = h("div", {}, choiceBar, memories.element, related);
  const addHere = () => add(projects.value === NO_PROJECT ? "" : projects.value);
  const explanation = "What your agents know about you. Open one to see where it came from.";
  return {
    content: [
      heading("Memories", explanation, button("Add a memory", addHere, "primary")),
      filters,
      element,
    ],
    async reload() {
      await refresh(memories.reload);
      const counts = await Promise.all([api.get("/projects"), api.get("/tags")]);
      offerNames(...counts, valuesOf(filters));
    },
    onKey(event) {
      if (event.key !== "/") return;
      event.preventDefault();
      search.focus();
    },
  };
}
