// Shows one example, with its label or the head's suggestion.

import { createElement } from "./dom.js";

const MAX_PIXELATED_WIDTH = 96;

/** Returns the text or image of an example. It is created once, so that an image is not loaded again. */
export function createContent(example) {
  if (example.text !== null) return createElement("blockquote", { dir: "auto" }, example.text);
  const image = createElement("img", { src: `images/${example.index}`, alt: example.id });
  const container = createElement("div", {}, image);
  image.onload = () => image.classList.toggle("small", image.naturalWidth <= MAX_PIXELATED_WIDTH);
  image.onerror = async () => {
    const { error } = await fetch(image.src)
      .then((response) => response.json())
      .catch(() => ({ error: `Cannot load ${example.id}.` }));
    container.replaceChildren(createElement("blockquote", { className: "error" }, error));
  };
  return container;
}

export function createCard(example, isActive, onclick) {
  const caption = createElement(
    "figcaption",
    {},
    ...listTags(example).map(([kind, text]) => createElement("span", { className: `tag ${kind}` }, text)),
    createElement("span", { className: "muted" }, `id ${example.id}`),
  );
  const className = isActive ? "example active" : "example";
  return createElement("figure", { className, title: example.id, onclick }, example.content, caption);
}

function listTags({ label, suggestion, is_random: isRandom, isAnswered }) {
  if (isAnswered) return [["saved", label ? `✓ ${label}` : "Skipped"]];
  const tags = label ? [["", `Labelled ${label}`]] : [];
  if (suggestion) return [...tags, ["suggested", `${suggestion}?`]];
  return [...tags, ["", isRandom ? "Random sample" : "No suggestion yet"]];
}
