// The continuous rating task of Shu et al. (2018). The participant holds one of three keys while
// the clip plays, and a beep sounds after each second in which none is held.
// Each key is also an on-screen control, for devices with no keyboard.

import { createButton, createElement, createPrompt, createRow, showScreen } from "./screens.js";

const KEYS = {
  ArrowLeft: { symbol: "←", labelKey: "interacting", rating: 1 },
  ArrowDown: { symbol: "↓", labelKey: "unsure", rating: 0.5 },
  ArrowRight: { symbol: "→", labelKey: "not_interacting", rating: 0 },
};
const BEEP_INTERVAL_MS = 1000;
const BEEP_FREQUENCY_HZ = 500;

/**
 * Tracks the rating keys and their on-screen controls.
 * The controls stay in the document between screens, since removing one would end its touch.
 */
export class HoldControls {
  /** Maps each pressed key or pointer id to its key in `KEYS`, in the order of pressing. */
  #pressed = new Map();
  #element = createElement("div", { className: "hold-controls", hidden: true });
  #onChange = null;
  #audioContext;

  /** @param {Object<string, string>} words The study's interface texts, by key. */
  constructor(words) {
    for (const [key, { symbol, labelKey }] of Object.entries(KEYS)) {
      const control = createElement("span", { id: key, className: "hold-control" });
      control.append(createElement("kbd", {}, symbol), words[labelKey]);
      control.onpointerdown = ({ pointerId }) => {
        // Without the implicit capture, a finger can slide to another control.
        if (control.hasPointerCapture(pointerId)) control.releasePointerCapture(pointerId);
        this.#setPressed(pointerId, key);
      };
      control.onpointerenter = ({ pointerId, buttons }) =>
        buttons && this.#setPressed(pointerId, key);
      this.#element.append(control);
    }
    this.#element.oncontextmenu = () => false; // a long press would open the menu
    document.body.append(this.#element);
    for (const type of ["pointerup", "pointercancel"]) {
      addEventListener(type, ({ pointerId }) => this.#setPressed(pointerId, null));
    }
    for (const type of ["keydown", "keyup"])
      addEventListener(type, (event) => this.#handleKey(event));
    addEventListener("blur", () => {
      this.#pressed.clear(); // no keyup event would arrive
      this.#notifyChange();
    });
  }

  #handleKey(event) {
    if (!Object.hasOwn(KEYS, event.key)) return;
    if (!this.#element.hidden) event.preventDefault();
    if (event.repeat && this.#pressed.has(event.key)) return;
    this.#setPressed(event.key, event.type === "keydown" ? event.key : null);
  }

  #setPressed(source, key) {
    this.#pressed.delete(source);
    if (key) this.#pressed.set(source, key);
    this.#notifyChange();
  }

  #notifyChange() {
    const [source, key] = [...this.#pressed].at(-1) ?? [];
    for (const control of this.#element.children)
      control.classList.toggle("pressed", control.id === key);
    this.#onChange?.(KEYS[key]?.rating ?? null, typeof source === "number");
  }

  #playBeep() {
    const context = this.#audioContext;
    const oscillator = new OscillatorNode(context, { frequency: BEEP_FREQUENCY_HZ });
    oscillator.connect(new GainNode(context, { gain: 0.2 })).connect(context.destination);
    oscillator.start();
    oscillator.stop(context.currentTime + 0.15);
  }

  /**
   * Shows the controls and the task's instruction, until the participant starts the clip.
   * @param {ScreenContext} context
   */
  async waitForStart({ display, words }) {
    await showScreen(display, (respond) => {
      this.#element.hidden = false;
      const startClip = () => {
        this.#audioContext ??= new AudioContext(); // iOS allows this only in an input handler
        this.#audioContext.resume();
        respond();
      };
      return [createPrompt(words.hold), createRow(createButton(words.start, startClip))];
    });
  }

  /** Hides the on-screen controls. */
  hide() {
    this.#element.hidden = true;
  }

  /**
   * Starts recording the held ratings.
   * @param {HTMLVideoElement} video Must not have started, so that the first rating is at time 0.
   * @returns {Function} Stops recording, and returns `{ hold, beeps, on_screen_keys }`.
   */
  recordRatings(video) {
    const result = { hold: [], beeps: [], on_screen_keys: false };
    const getTime = () => Number(video.currentTime.toFixed(3));
    let timer;
    this.#onChange = (rating, isPointer) => {
      result.on_screen_keys ||= isPointer;
      if (result.hold.at(-1)?.[1] === rating) return;
      result.hold.push([getTime(), rating]);
      clearInterval(timer);
      if (rating !== null) return;
      timer = setInterval(() => {
        if (video.paused) return;
        result.beeps.push(getTime());
        this.#playBeep();
      }, BEEP_INTERVAL_MS);
    };
    this.#notifyChange();
    return () => {
      this.#onChange = null;
      clearInterval(timer);
      return result;
    };
  }
}
