// The People view: who is related to whom, drawn around the user, and all that is known of one.

import { api } from "./api.js";
import { memoryRow } from "./memory.js";
import { details, emptyState, fill, h, heading, link, svg } from "./parts.js";

const USER = "user"; // This is how relations name the user.
const MOST_DRAWN = 24;
const CROWD = 12;
const LONGEST_LABEL = 18;
const [WIDTH, HEIGHT, MARGIN] = [800, 460, 48];

const nameOf = (name) => (name === USER ? "You" : name);
const shortened = (text) =>
  text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
const inWords = ({ subject, relation, object }) =>
  `${nameOf(subject)}: ${relation} ${object === USER ? "you" : object}`;

/** Arrange the names as a tree under the user, each below the first one that it is related to. */
function treeOf(names, relations) {
  const unplaced = new Set(names);
  const root = { name: USER, depth: 0, children: [] };
  const nodes = [root];
  const attach = (parent, name) => {
    if (nodes.length > MOST_DRAWN || !unplaced.delete(name)) return;
    const node = { name, depth: parent.depth + 1, children: [] };
    parent.children.push(node);
    nodes.push(node);
  };
  unplaced.delete(USER);
  for (const node of nodes) {
    for (const { subject, object } of relations) {
      if (subject === node.name) attach(node, object);
      if (object === node.name) attach(node, subject);
    }
    // Those who are linked to the user by no chain of relations start a branch of their own.
    if (node === nodes.at(-1)) attach(root, [...unplaced][0]);
  }
  return nodes;
}

/** Give each node its place: a ring for its depth, and an equal share of it for each leaf. */
function placeOnRings(nodes) {
  const leaves = (node) => node.children.reduce((sum, child) => sum + leaves(child), 0) || 1;
  const deepest = Math.max(...nodes.map((node) => node.depth));
  const place = (node, start, share) => {
    const angle = 2 * Math.PI * (start + share / 2) - 0.4;
    const distance = (node.depth / deepest) ** 0.9;
    node.x = WIDTH / 2 + distance * (WIDTH / 2 - 80) * Math.cos(angle);
    node.y = HEIGHT / 2 + distance * (HEIGHT / 2) * Math.sin(angle);
    for (const child of node.children) {
      const childShare = (share * leaves(child)) / leaves(node);
      place(child, start, childShare);
      start += childShare;
    }
  };
  place(nodes[0], 0, 1);
}

function drawing(people, chosen) {
  const relations = people.flatMap((person) => person.relations);
  const names = relations.flatMap(({ subject, object }) => [subject, object]);
  const nodes = treeOf(names, relations);
  placeOnRings(nodes);

  const byName = new Map(nodes.map((node) => [node.name, node]));
  const byEnds = new Map(relations.map((r) => [[r.subject, r.object].sort().join("\n"), r]));
  const edges = [...byEnds.values()].map(({ subject, relation, object }) => {
    const [from, to] = [byName.get(subject), byName.get(object)];
    if (!(from && to)) return null;
    // In a crowd, the labels of neighbours take turns at two distances, so as not to overlap.
    const share = nodes.length > CROWD ? [0.26, 0.46][nodes.indexOf(from) % 2] : 0.5;
    const spot = { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y) };
    const line = svg("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y });
    return svg("g.edge", { "aria-hidden": "true" }, line, svg("text", spot, shortened(relation)));
  });
  const bubbles = nodes.map(({ name, x, y }) => {
    const label = shortened(nameOf(name));
    const width = 30 + 8 * label.length;
    const asked = name === USER ? "me" : name;
    return svg(
      name === USER ? "a.node.self" : "a.node",
      { href: link("people", { name: asked }), "aria-current": asked === chosen && "true" },
      svg("rect", { x: x - width / 2, y: y - 16, width, height: 32, rx: 16 }),
      svg("text", { x, y }, label),
    );
  });
  const top = Math.min(...nodes.map((node) => node.y)) - MARGIN;
  const bottom = Math.max(...nodes.map((node) => node.y)) + MARGIN;
  const frame = {
    viewBox: `0 ${top} ${WIDTH} ${bottom - top}`,
    role: "group",
    "aria-label": "Relations",
  };
  return h("div.graph", {}, svg("svg", frame, edges, bubbles));
}

function personRow({ name, relations }) {
  const opener = h("a.text", { href: link("people", { name }) }, name);
  return h("li.row", {}, h("div.grow", {}, opener, details(relations.map(inWords))));
}

function personSection({ name, aliases, relations, memories }, asked) {
  const rows = memories.reverse().map((memory) => memoryRow(memory));
  return [
    h("h2", { tabindex: -1 }, asked === "me" ? "You" : name),
    details(aliases.length > 0 && `Also ${aliases.join(", ")}`, relations.map(inWords)),
    rows.length ? h("ul.rows", {}, rows) : h("p.hint", {}, "Nothing is known under this name."),
  ];
}

export function peopleView({ name }) {
  const body = h("section");

  async function reload() {
    const [people, person] = await Promise.all([
      api.get("/people"),
      name && api.get(`/about/${encodeURIComponent(name)}`),
    ]);
    const related = people.filter((each) => each.relations.length > 0);
    const advice = "People appear once a memory relates them, as in “My sister Maya is a vet”.";
    const everyone = [h("h2", {}, "Everyone"), h("ul.rows", {}, people.map(personRow))];
    fill(
      body,
      related.length > 0 && drawing(related, name),
      person && personSection(person, name),
      people.length ? everyone : emptyState("Nobody is known yet", advice),
    );
    const graph = body.querySelector(".graph");
    graph?.scrollTo((graph.scrollWidth - graph.clientWidth) / 2, 0);
    if (person) body.querySelector("h2").focus();
  }

  const explanation = "The people and things in your memories. Open one to see what is known.";
  return { content: [heading("People", explanation), body], reload };
}
