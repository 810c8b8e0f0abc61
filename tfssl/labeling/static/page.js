// The labelling page. It shows an answer as saved only after the server has written it to disk.

import { ClassList } from "./class_list.js";
import { createElement, getElement } from "./dom.js";
import { createCard, createContent } from "./example_card.js";
import { renderProgress } from "./progress.js";

const SKIPPED = "";
const POLL_INTERVAL_MS = 1000;
const MODES = {
  single: {
    path: "examples?count=1",
    hint: "Click a class, press its number, or type its name.",
    emptyHint: "Every example is labelled or skipped.",
    confirmText: "Accept suggestion",
    skipText: "Skip",
  },
  grid: {
    path: "examples?count=12",
    hint: "Select each wrong or missing suggestion (click, ↑ ↓) and choose its class. Then confirm the rest.",
    emptyHint: "Every example is labelled or skipped.",
    confirmText: "Confirm suggestions",
    skipText: "Skip",
  },
  review: {
    path: "issues?count=1",
    hint: "The other labels contradict this one.",
    emptyHint: "No label looks wrong.",
    confirmText: "Accept suggestion",
    skipText: "Keep the label",
  },
};

const state = { mode: "single", examples: [], activeIndex: 0, undoEdits: [], isBusy: false, requestCount: 0 };

const classList = new ClassList({
  assign: (name) => runAction(() => answerActive(name)),
  add: (name) => runAction(() => addClass(name)),
  rename: openRenameDialog,
});

async function sendRequest(path, body) {
  const requestNumber = ++state.requestCount;
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not respond. Run the command again, and open its new URL.");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  if (requestNumber === state.requestCount) renderStatus(result.status);
  return result;
}

async function saveEdit(path, body, message) {
  state.undoEdits.push((await sendRequest(path, body)).undo);
  showMessage(message);
}

/** Runs one action at a time. Input during an action is dropped: it would apply to an example that nobody has seen. */
async function runAction(action) {
  if (state.isBusy) return;
  state.isBusy = true;
  document.body.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    showMessage(error.message, true);
    await loadExamples().catch(console.error);
  }
  renderExamples();
  state.isBusy = false;
  document.body.ariaBusy = "false";
}

async function loadExamples() {
  const { examples } = await sendRequest(MODES[state.mode].path);
  state.examples = examples
    .map((example) => ({ ...example, content: createContent(example), isAnswered: false }))
    .sort((first, second) => (first.suggestion ?? "").localeCompare(second.suggestion ?? ""));
  state.activeIndex = 0;
}

/** Saves pairs of example and label, then moves to the next example that has no answer. */
async function saveAnswers(answers) {
  if (!answers.length) return;
  const changes = answers.map(([example, label]) => ({ index: example.index, previous: example.label, label }));
  const description = changes.length > 1 ? `${changes.length} labels` : changes[0].label || "skipped";
  await saveEdit("edits", { changes }, `Saved: ${description}`);
  for (const [example, label] of answers) Object.assign(example, { label, isAnswered: true });
  state.activeIndex = state.examples.findIndex((example) => !example.isAnswered);
  if (state.activeIndex < 0) await loadExamples();
}

const getActiveExample = () => state.examples[state.activeIndex];
const listConfirmable = () => state.examples.filter((example) => example.suggestion && !example.isAnswered);
const answerActive = (label) => saveAnswers(getActiveExample() ? [[getActiveExample(), label]] : []);
const confirmSuggestions = () => saveAnswers(listConfirmable().map((example) => [example, example.suggestion]));
const skipActive = () => answerActive(state.mode === "review" ? getActiveExample()?.label : SKIPPED);

async function addClass(name) {
  await saveEdit("classes", { name }, `Added the class ${name}`);
  await answerActive(state.undoEdits.at(-1).remove_classes[0]);
}

async function undoLastEdit() {
  if (!state.undoEdits.length) return;
  await sendRequest("edits", state.undoEdits.at(-1));
  state.undoEdits.pop();
  showMessage("Undone");
  await loadExamples();
}

function openRenameDialog(name) {
  getElement("old-name").textContent = name;
  getElement("new-name").value = name;
  getElement("class-names").replaceChildren(...classList.names.map((value) => createElement("option", { value })));
  getElement("rename-dialog").showModal();
  getElement("new-name").select();
}

async function renameClass() {
  const body = { old_name: getElement("old-name").textContent, name: getElement("new-name").value };
  await saveEdit("classes", body, `Saved: ${body.old_name} is now ${body.name}`);
  await loadExamples();
}

function activateExample(index) {
  state.activeIndex = Math.max(0, Math.min(index, state.examples.length - 1));
  renderExamples();
  if (state.mode === "grid") document.querySelector(".example.active")?.scrollIntoView({ block: "nearest" });
}

function showMessage(text, isError = false) {
  Object.assign(getElement("message"), { textContent: text, className: isError ? "error" : "" });
}

function renderStatus(status) {
  classList.update(status.classes);
  renderProgress(status);
  getElement("issue-count").textContent = status.issue_count ? `(${status.issue_count})` : "";
  const command = getElement("train-command");
  if (!command.textContent) command.textContent = status.train_command;
  if (status.error) showMessage(status.error, true);
}

function renderExamples() {
  const mode = MODES[state.mode];
  const cards = state.examples.map((example, index) =>
    createCard(example, index === state.activeIndex, () => index !== state.activeIndex && activateExample(index)),
  );
  getElement("examples").replaceChildren(...cards);
  getElement("examples").classList.toggle("many", state.mode === "grid");
  getElement("hint").textContent = cards.length ? mode.hint : mode.emptyHint;
  getElement("confirm-text").textContent = mode.confirmText;
  getElement("skip-text").textContent = mode.skipText;
  getElement("confirm").disabled = !listConfirmable().length;
  getElement("skip").disabled = !cards.length;
  getElement("undo").disabled = !state.undoEdits.length;
  for (const button of document.querySelectorAll("[data-mode]")) {
    button.ariaPressed = String(button.dataset.mode === state.mode);
  }
}

const KEY_HANDLERS = {
  Enter: () => runAction(confirmSuggestions),
  ArrowRight: () => runAction(skipActive),
  ArrowLeft: () => runAction(undoLastEdit),
  ArrowDown: () => activateExample(state.activeIndex + 1),
  ArrowUp: () => activateExample(state.activeIndex - 1),
  "/": () => getElement("search").focus(),
};

function handleKey(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  const activatesButton = event.key === "Enter" && event.target.closest("button");
  if (hasModifier || activatesButton || event.target.closest("input, dialog")) return;
  const className = /^[1-9]$/.test(event.key) && classList.names[event.key - 1];
  const handler = className ? () => runAction(() => answerActive(className)) : KEY_HANDLERS[event.key];
  if (handler) {
    event.preventDefault();
    if (!event.repeat) handler();
  } else if (/^\S$/u.test(event.key)) {
    getElement("search").focus();
  }
}

document.addEventListener("keydown", handleKey);
// A button that the mouse has clicked must not keep the focus, or Enter would click it again.
document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), true);
getElement("confirm").onclick = KEY_HANDLERS.Enter;
getElement("skip").onclick = KEY_HANDLERS.ArrowRight;
getElement("undo").onclick = KEY_HANDLERS.ArrowLeft;
getElement("finish").onclick = () => getElement("finish-dialog").showModal();
getElement("copy").onclick = () => navigator.clipboard.writeText(getElement("train-command").textContent);
getElement("rename-form").onsubmit = (event) => event.submitter.value === "rename" && runAction(renameClass);
for (const button of document.querySelectorAll("[data-mode]")) {
  button.onclick = () =>
    runAction(() => {
      state.mode = button.dataset.mode;
      return loadExamples();
    });
}

setInterval(() => {
  if (!state.isBusy && !document.hidden) sendRequest("status").catch((error) => showMessage(error.message, true));
}, POLL_INTERVAL_MS);
runAction(loadExamples);
