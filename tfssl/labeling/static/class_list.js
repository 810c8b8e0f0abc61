// The searchable list of classes, with their label counts.

import { createElement, getElement } from "./dom.js";

const SHORTCUT_COUNT = 9;

const normalizeName = (name) => name.toLowerCase().replace(/[\s_-]+/g, " ").trim();

export class ClassList {
  #classes = [];
  #entries = [];
  #highlightedIndex = 0;
  #search = getElement("search");
  #handlers;

  /** `handlers` has `assign(name)`, `add(name)` and `rename(name)`. */
  constructor(handlers) {
    this.#handlers = handlers;
    this.#search.addEventListener("input", () => this.#resetHighlight());
    this.#search.addEventListener("keydown", (event) => this.#handleKey(event));
  }

  get names() {
    return this.#classes.map(([name]) => name);
  }

  /** Sets the pairs of name and count. An unchanged list keeps its elements, and so any click in progress. */
  update(classes) {
    if (this.#entries.length && JSON.stringify(classes) === JSON.stringify(this.#classes)) return;
    this.#classes = classes;
    this.#render();
  }

  #listEntries() {
    const typedName = this.#search.value.trim();
    const query = normalizeName(typedName);
    const computeRank = ({ name }) => {
      if (!typedName || name === typedName) return 0;
      if (normalizeName(name) === query) return 1;
      return normalizeName(name).startsWith(query) ? 2 : 3;
    };
    const entries = this.#classes
      .map(([name, count], index) => ({ name, count, shortcut: !typedName && index < SHORTCUT_COUNT && index + 1 }))
      .filter(({ name }) => query.split(" ").every((word) => normalizeName(name).includes(word)))
      .sort((first, second) => computeRank(first) - computeRank(second));
    return typedName && !this.names.includes(typedName) ? [...entries, { name: typedName, isNew: true }] : entries;
  }

  #render() {
    this.#entries = this.#listEntries();
    getElement("class-list").replaceChildren(...this.#entries.map((entry, index) => this.#createRow(entry, index)));
  }

  #createRow(entry, index) {
    const { name, count, shortcut, isNew } = entry;
    const assignButton = createElement(
      "button",
      { className: "assign", onclick: () => this.#choose(entry) },
      shortcut && createElement("kbd", {}, String(shortcut)),
      createElement("span", { className: "name" }, isNew ? `Add the class “${name}”` : name),
      !isNew && createElement("span", { className: "count muted" }, String(count)),
    );
    const title = `Rename or merge ${name}`;
    const renameButton = createElement(
      "button",
      { className: "rename", title, ariaLabel: title, onclick: () => this.#handlers.rename(name) },
      "✎",
    );
    const className = this.#search.value && index === this.#highlightedIndex ? "highlighted" : "";
    return createElement("li", { className }, assignButton, !isNew && renameButton);
  }

  #choose({ name, isNew }) {
    this.#clearSearch();
    if (isNew) this.#handlers.add(name);
    else this.#handlers.assign(name);
  }

  #clearSearch() {
    this.#search.value = "";
    this.#search.blur();
    this.#resetHighlight();
  }

  #resetHighlight() {
    this.#highlightedIndex = 0;
    this.#render();
  }

  #handleKey(event) {
    if (event.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && this.#entries.length) {
      event.preventDefault();
      this.#highlightedIndex = (this.#highlightedIndex + step + this.#entries.length) % this.#entries.length;
      this.#render();
      document.querySelector(".highlighted")?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && this.#search.value.trim()) {
      this.#choose(this.#entries[this.#highlightedIndex]);
    } else if (event.key === "Escape") {
      this.#clearSearch();
    }
  }
}
