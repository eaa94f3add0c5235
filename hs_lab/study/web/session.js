// One participant's plan and records. Each answer is stored immediately, and never replaced.
// The storage keys are:
//
//   STUDY/PARTICIPANT         { about: metadata, plan }; PARTICIPANT is empty if the link has no id
//   SESSION/INDEX             the record of a finished step
//   SESSION/INDEX/KEY         a partial result (playback or answer) of an unfinished step
//   SESSION/INDEX/viewings    how many times its clip has started
//   SESSION/sent/URL          the ids of the records that were sent to URL
//   SESSION/delivered         true once a host has stored the finished session
//   SESSION/about             the metadata of a deactivated session

import { createElement } from "./screens.js";
import { readEarliest, readValue, writeOnce, writeValue } from "./storage.js";

const FORMAT_VERSION = 1;

/** A session in storage, which all tabs of one participant share. */
export class Session {
  #key;

  /**
   * @param {string} studyId
   * @param {?string} participant The id in the study link, or null.
   */
  constructor(studyId, participant) {
    this.#key = `${studyId}/${participant ?? ""}`;
    this.load();
  }

  /** Reads `metadata` and `plan` from storage. Returns whether any tab has started the session. */
  load() {
    const { about: metadata, plan } = readValue(this.#key) ?? {};
    Object.assign(this, { metadata, plan });
    return Boolean(metadata);
  }

  /** Starts the session, unless another tab has. Nothing is stored or sent before this call. */
  start(metadata, plan) {
    if (!this.load()) writeValue(this.#key, { about: metadata, plan });
    this.load();
  }

  /** Lets the next participant in this browser start a new session. The records stay stored. */
  deactivate() {
    writeValue(this.getKey("about"), this.metadata);
    const isActive = readValue(this.#key)?.about.session === this.metadata.session;
    if (isActive) writeValue(this.#key, null);
    this.load();
  }

  /** Returns the storage key for `path` within this session. */
  getKey(...path) {
    return [this.metadata.session, ...path].join("/");
  }

  /** Returns the record of `step`, or null if the step is unfinished. */
  getRecord(step) {
    return readEarliest(this.getKey(step.index));
  }

  /** The records of the finished steps, in plan order. */
  get records() {
    return this.plan.map((step) => this.getRecord(step)).filter(Boolean);
  }

  /** The unfinished steps, in plan order. */
  get remainingSteps() {
    return this.plan.filter((step) => !this.getRecord(step));
  }

  /** Returns the partial result `key` of the unfinished `step`, or null. */
  getPartialResult(step, key) {
    return readEarliest(this.getKey(step.index, key));
  }

  /** Stores a partial result of the unfinished `step`. Returns false if another tab was first. */
  addPartialResult(step, key, value) {
    return !this.getRecord(step) && writeOnce(this.getKey(step.index, key), value);
  }

  /** Returns how many times the clip of the unfinished `step` has started. */
  getViewingCount(step) {
    return readValue(this.getKey(step.index, "viewings")) ?? 0;
  }

  /** Records that the clip of `step` has started. */
  incrementViewingCount(step) {
    writeValue(this.getKey(step.index, "viewings"), this.getViewingCount(step) + 1);
  }

  /** Stores the `record` of `step`, and removes the partial results that it contains. */
  addRecord(step, record, partialResultKeys) {
    const viewings = step.clip ? { viewings: this.getViewingCount(step) } : {};
    writeOnce(this.getKey(step.index), { ...step, ...record, ...viewings });
    for (const key of [...partialResultKeys, "viewings"]) {
      writeValue(this.getKey(step.index, key), null);
    }
  }

  /** Returns `records` in the format of an upload or a saved file. */
  createUpload(records) {
    return { format_version: FORMAT_VERSION, ...this.metadata, records };
  }

  /** The name of the session's responses file. */
  get filename() {
    return `responses-${this.metadata.session}.json`;
  }

  /** Saves all records as a file on the participant's device. */
  downloadFile() {
    const content = JSON.stringify(this.createUpload(this.records));
    const href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
    createElement("a", { href, download: this.filename }).click();
  }
}
