// Creates elements and shows screens. Text is inserted as text nodes, so markup is never parsed.

/**
 * @typedef {Object} ScreenContext The content of study.json, with these additional properties.
 * @property {HTMLElement} display The container of the current screen.
 * @property {Object} jsPsych The jsPsych instance.
 * @property {?HoldControls} holdControls Null unless the study has the hold task.
 */

/** The blank interval after a response, so that a repeated key or tap cannot answer again. */
const POST_RESPONSE_DELAY_MS = 300;
let lastResponseTime = -Infinity;

/**
 * Creates an element.
 * @param {string} tag
 * @param {Object} [properties] Assigned to the element.
 * @param {...(Node|string)} children
 * @returns {HTMLElement}
 */
export function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Creates the paragraph for a screen's main `text`. */
export const createPrompt = (text) => createElement("p", { className: "prompt" }, text);

/** Creates a paragraph for secondary `text`, such as the cause of an error. */
export const createDetail = (text) => createElement("p", { className: "detail" }, text);

/** Creates a centred row of `children`. */
export const createRow = (...children) => createElement("div", { className: "row" }, ...children);

/** Returns a promise that resolves after `ms` milliseconds. */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * Listens for the release of a pointer that was also pressed on `element`. A finger that is still
 * down from the hold task may be released over any element of the next screen.
 * @param {HTMLElement} element
 * @param {function(PointerEvent)} listener
 */
export function addReleaseListener(element, listener) {
  const pressedIds = new Set();
  element.onpointerdown = ({ pointerId }) => pressedIds.add(pointerId);
  element.onpointerup = (event) => {
    if (pressedIds.delete(event.pointerId)) listener(event);
  };
}

/**
 * Creates a button.
 * @param {string} label
 * @param {Function} [onclick] The click handler.
 * @returns {HTMLButtonElement}
 */
export function createButton(label, onclick) {
  const button = createElement("button", { onclick }, label);
  // A tap fires no click while another finger is down, as on a control of the hold task.
  addReleaseListener(button, ({ isPrimary, pointerType }) => {
    if (pointerType === "touch" && !isPrimary) button.click();
  });
  return button;
}

/**
 * Creates a block of paragraphs.
 * @param {string} text Plain text, with a blank line between paragraphs.
 * @returns {HTMLElement}
 */
export function createParagraphs(text) {
  const paragraphs = text.split(/\n\s*\n/).map((paragraph) => createElement("p", {}, paragraph));
  return createElement("div", { className: "text" }, ...paragraphs);
}

/**
 * Shows a screen, scrolled to the top, until the participant responds.
 * @param {HTMLElement} display The screen's container.
 * @param {function(Function): Node[]} renderContent Takes the callback `respond`, and returns the
 *   screen's elements.
 * @returns {Promise<*>} The argument that was passed to `respond`.
 */
export async function showScreen(display, renderContent) {
  display.replaceChildren();
  await sleep(lastResponseTime + POST_RESPONSE_DELAY_MS - performance.now());
  const response = await new Promise((respond) => {
    display.replaceChildren(...renderContent(respond));
    display.querySelector("textarea")?.focus();
    scrollTo(0, 0);
  });
  lastResponseTime = performance.now();
  display.replaceChildren();
  return response;
}

/**
 * Shows a screen with a row of buttons.
 * @param {HTMLElement} display The screen's container.
 * @param {Node[]} content The elements above the buttons.
 * @param {string[]} labels One for each button.
 * @returns {Promise<number>} The index of the pressed button.
 */
export function showButtons(display, content, labels) {
  return showScreen(display, (respond) => [
    ...content,
    createRow(...labels.map((label, index) => createButton(label, () => respond(index)))),
  ]);
}

/** Shows the elements `content` in `display`, and returns a promise that never resolves. */
export const showFinalScreen = (display, ...content) => showScreen(display, () => content);

/**
 * Runs `action` until it succeeds. After each failure, shows the cause and a button to retry.
 * @param {HTMLElement} display The screen's container.
 * @param {{message: string, retryLabel: string}} texts The failure screen's texts.
 * @param {Function} action
 * @returns {Promise<*>} The result of `action`.
 */
export async function runWithRetry(display, { message, retryLabel }, action) {
  for (;;) {
    try {
      return await action();
    } catch (error) {
      await showButtons(
        display,
        [createPrompt(message), createDetail(error.message)],
        [retryLabel],
      );
    }
  }
}
