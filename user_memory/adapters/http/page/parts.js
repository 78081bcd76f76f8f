// The parts that every view is built from. Nothing here parses HTML, so users' text stays text.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked", "disabled", "hidden"]);
const TYPING_PAUSE_MS = 150;
const NOTICE_MS = 8000;
const PAGE_SIZE = 60;

/** Replace an element's children. Lists are flattened, and false, null and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

function build(element, classes, attributes, children) {
  if (classes.length) element.classList.add(...classes);
  fill(element, children);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value ?? "";
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  return element;
}

/** Make an element: `h("p.hint", { id: "first" }, "Some text", another)`. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, attributes, children);
}

/** Do as `h` for an element of a drawing. */
export function svg(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, attributes, children);
}

// Words

const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** Format the day that a timestamp names, in the time zone in which it was said. */
export const day = (stamp) => dayFormat.format(new Date(`${stamp.slice(0, 10)}T12:00`));
export const moment = (stamp) => timeFormat.format(new Date(stamp));
export const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => `${Math.round(share * 100)}%`;

export function counted(number, noun) {
  const plural = `${noun.replace(/y$/, "ie")}s`;
  return `${number.toLocaleString()} ${number === 1 ? noun : plural}`;
}

// Small parts

export const button = (label, onclick, kind = "plain", attributes = {}) =>
  h(`button.${kind}`, { type: "button", onclick, ...attributes }, label);
export const submitButton = (label, kind = "primary") => h(`button.${kind}`, {}, label);
export const badge = (text, kind = "neutral") => h(`span.badge.${kind}`, {}, text);
export const usersText = (text) => h("p.text", { dir: "auto" }, text);
export const actions = (...buttons) => h("div.actions", {}, buttons);
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);
export const checkbox = (label, attributes) =>
  h("label.check", {}, h("input", { type: "checkbox", ...attributes }), label);

export function details(...parts) {
  const spans = parts.flat().map((part) => (typeof part === "string" ? h("span", {}, part) : part));
  return h("p.details", {}, spans);
}

/** Make a drop-down list from pairs of a value and its label. */
export function select(name, choices, value = choices[0][0]) {
  const options = choices.map(([value, label]) => h("option", { value }, label));
  return h("select", { name, value }, options);
}

export function heading(title, explanation, ...buttons) {
  const words = h("div", {}, h("h1", {}, title), h("p.hint", {}, explanation));
  return h("div.heading", {}, words, buttons);
}

export function emptyState(title, ...advice) {
  return h("div.empty", {}, h("h2", {}, title), h("p.hint", {}, advice));
}

// The address

/** Return the address of a view, with those of its options that have a value. */
export function link(view, options = {}) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  return query.size ? `#/${view}?${query}` : `#/${view}`;
}

/** Make a form whose values are kept in the address, and which reports each change. */
export function optionsForm(view, onChange, ...children) {
  let timer;
  const form = h("form.options", { role: "search" }, children);
  const apply = () => {
    if (!form.isConnected) return;
    history.replaceState(null, "", link(view, valuesOf(form)));
    onChange();
  };
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, TYPING_PAUSE_MS);
  });
  return form;
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

// Notices and dialogs

/** Tell the open view and the inbox's counter that the stored data has changed. */
export const announceChange = () => dispatchEvent(new Event("memory-changed"));

export function notify(text, ...buttons) {
  const notice = h("div.notice", {}, h("span", {}, text), buttons);
  fill(document.getElementById("notices"), notice);
  setTimeout(() => notice.remove(), NOTICE_MS);
}

/** Show why something failed, in the open dialog if there is one, until it is dismissed. */
export function showFailure(error) {
  const inDialog = [...document.querySelectorAll("dialog[open] > .failure")].pop();
  if (inDialog) return fill(inDialog, error.message).scrollIntoView({ block: "nearest" });
  const dismiss = button("Dismiss", () => notice.remove());
  const notice = h("div.notice.bad", { role: "alert" }, h("span", {}, error.message), dismiss);
  fill(document.getElementById("notices"), notice);
}

export function openDialog(title, ...children) {
  const close = button("×", () => dialog.close(), "close", { "aria-label": "Close" });
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("div.heading", {}, h("h2", {}, title), close),
    h("p.failure", { role: "alert" }),
    children,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Make a form that runs `work` with its values, once at a time. A failure leaves it as it is. */
export function form(work, ...children) {
  const element = h("form.stack", {}, children);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    try {
      await work(valuesOf(element));
    } finally {
      element.ariaBusy = "false";
    }
  });
  return element;
}

/** Open a dialog with a form, and close it once `work` has succeeded. */
export function ask({ title, verb, kind, work }, ...children) {
  const cancel = button("Cancel", () => dialog.close());
  const finish = async (values) => {
    await work(values);
    dialog.close();
  };
  const dialog = openDialog(
    title,
    form(finish, children, actions(submitButton(verb, kind), cancel)),
  );
}

// Lists

/** Return a function that marks a load as the newest, and gives a test of whether it still is. */
export function newestOnly() {
  let newest = 0;
  return () => {
    const own = ++newest;
    return () => own === newest;
  };
}

/**
 * Make a list that fetches its next page as its end scrolls into view.
 *
 * `fetchPage({ limit, offset })` gives items, `place(page, item)` adds one to its page, and
 * `whenEmpty()` gives what to show in place of none. `reload` keeps the list as long as it was.
 */
export function pagedList({ fetchPage, place, whenEmpty, pageSize = PAGE_SIZE }) {
  const list = h("div.rows", { hidden: true });
  const note = h("div", {}, h("p.hint.loading", {}, "Loading…"));
  const more = button("Show more", () => isLoading || load(count, pageSize), "more");
  const observer = new IntersectionObserver(
    (entries) => entries.at(-1).isIntersecting && more.click(),
    { rootMargin: "1200px" },
  );
  const begin = newestOnly();
  let count = 0;
  let isLoading = false;
  more.hidden = true;

  async function load(offset, limit) {
    const isNewest = begin();
    isLoading = true;
    const items = await fetchPage({ limit, offset }).finally(() => {
      if (!isNewest()) return;
      isLoading = false;
      fill(note);
    });
    if (!isNewest()) return;
    if (offset === 0) fill(list);
    for (let start = 0; start < items.length; start += pageSize) {
      const page = list.appendChild(h("ul.page"));
      for (const item of items.slice(start, start + pageSize)) place(page, item);
    }
    count = offset + items.length;
    list.hidden = count === 0;
    more.hidden = items.length < limit;
    fill(note, count === 0 && whenEmpty());
    observer.disconnect();
    observer.observe(more);
  }

  return {
    element: h("div", {}, list, more, note),
    list,
    restart: () => load(0, pageSize),
    reload: () => load(0, Math.max(count, pageSize)),
  };
}
