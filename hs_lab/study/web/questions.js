// Renders choice, slider and text questions.

import {
  addReleaseListener,
  createButton,
  createElement,
  createPrompt,
  createRow,
  showScreen,
} from "./screens.js";

const THUMB_WIDTH = 24; // px, as in style.css

function renderChoice({ jsPsych, words }, question, respond) {
  const { options, labels, colours = [] } = question;
  const keys = options.slice(0, 9).map((_, index) => `${index + 1}`);
  const buttons = options.map((option, index) => {
    const button = createButton(labels[index], () => respond(option));
    button.value = option;
    if (colours[index]) {
      const swatch = createElement("span", { className: "swatch" });
      swatch.style.background = colours[index];
      button.prepend(swatch);
    }
    if (keys[index]) button.prepend(createElement("kbd", {}, keys[index]));
    return button;
  });
  if (question.optional) buttons.push(createButton(words.next, () => respond(null)));
  jsPsych.pluginAPI.getKeyboardResponse({
    valid_responses: keys,
    allow_held_key: false,
    callback_function: ({ key }) => respond(options[key - 1]),
  });
  return [createRow(...buttons)];
}

function renderSlider({ words }, question, respond) {
  const [min, max] = question.range;
  const input = createElement("input", { type: "range", min, max, step: question.step });
  Object.assign(input, { value: (min + max) / 2, className: "untouched" });
  input.ariaLabel = question.prompt;
  const isUntouched = () => input.classList.contains("untouched");
  const submitValue = () => respond(isUntouched() ? null : input.valueAsNumber);
  const nextButton = createButton(words.next, submitValue);
  nextButton.disabled = !question.optional;
  const markTouched = () => {
    input.classList.remove("untouched");
    nextButton.disabled = false;
  };
  input.oninput = markTouched;
  // The thumb is hidden until touched. Pressing it fires no input event, nor does a tap on the
  // track in iOS.
  addReleaseListener(input, ({ clientX, pointerType, button }) => {
    if (button || (pointerType === "mouse" && !isUntouched())) return;
    const { left, width } = input.getBoundingClientRect();
    input.value = min + ((max - min) * (clientX - left - THUMB_WIDTH / 2)) / (width - THUMB_WIDTH);
    markTouched();
  });
  const labels = question.ends.length ? question.ends : [`${min}`, `${max}`];
  const spans = labels.map((label) => createElement("span", {}, label));
  const labelRow = createElement("div", { className: "slider-labels" }, ...spans);
  return [input, labelRow, createRow(nextButton)];
}

function renderText({ words, max_text }, question, respond) {
  const input = createElement("textarea", { maxLength: max_text, ariaLabel: question.prompt });
  const nextButton = createButton(words.next, () => respond(input.value.trim() || null));
  nextButton.disabled = !question.optional;
  input.oninput = () => (nextButton.disabled = !question.optional && !input.value.trim());
  return [input, createRow(nextButton)];
}

const RENDERERS = { choice: renderChoice, slider: renderSlider, text: renderText };

/**
 * Shows a question until the participant answers it.
 * @param {ScreenContext} context
 * @param {Object} question The result of `prepareQuestion` or `createCatchQuestion`.
 * @returns {Promise<{answer: *, seconds: number}>} The answer, which is null for a skipped
 *   optional question, and the response time.
 */
export async function askQuestion(context, question) {
  let startTime;
  const answer = await showScreen(context.display, (respond) => {
    startTime = performance.now();
    return [createPrompt(question.prompt), ...RENDERERS[question.kind](context, question, respond)];
  });
  context.jsPsych.pluginAPI.cancelAllKeyboardResponses();
  return { answer, seconds: Math.round(performance.now() - startTime) / 1000 };
}

/**
 * Converts a built-in task to a choice question with counterbalanced options.
 * @param {Object} question An entry of the study's `questions`. A custom one is returned unchanged.
 * @param {Object[]} dots The `label`, `text` and colour (`ink`) of each entity in the clip.
 * @param {number} rotation The number of positions by which the options are rotated.
 * @returns {Object} A question for `askQuestion`.
 */
export function prepareQuestion(question, dots, rotation) {
  if (!question.rotates) return question;
  let { options, labels, colours = [] } = question;
  if (question.kind === "agent") {
    options = dots.map((dot) => dot.label);
    labels = dots.map((dot) => dot.text);
    colours = dots.map((dot) => dot.ink);
  }
  const rotateArray = (items) => items.map((_, index) => items[(index + rotation) % items.length]);
  [options, labels, colours] = [options, labels, colours].map(rotateArray);
  return { ...question, kind: "choice", options, labels, colours };
}

/**
 * Creates an attention check. It has the options of the study's first choice question, so that
 * only its prompt differs.
 * @param {ScreenContext} context
 * @param {number} rotation The number of positions by which the options are rotated.
 * @returns {Object} A question for `askQuestion`, with the `expected` answer.
 */
export function createCatchQuestion({ questions, words, jsPsych }, rotation) {
  const firstChoice = questions.find(({ kind, when }) => kind === "choice" && when === "clip");
  const fallback = { options: ["yes", "no"], labels: [words.yes, words.no] };
  const { options, labels } = prepareQuestion(firstChoice ?? fallback, [], rotation);
  const index = jsPsych.randomization.randomInt(0, options.length - 1);
  const prompt = `${words.catch} ${labels[index]}`;
  return { name: "catch", kind: "choice", prompt, options, labels, expected: options[index] };
}
