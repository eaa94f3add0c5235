// Sends a session's records to the host, and retries until the host has stored all of them.

import { readValue, writeValue } from "./storage.js";

const RETRY_INTERVAL_MS = 5_000;
const MAX_BATCH_SIZE = 50; // records

const getRecordId = ({ index, time }) => `${index}@${time}`;

/** Sent records are tracked for each URL, so a new JATOS run or server gets the whole session. */
const getSentKey = (session, url) => session.getKey("sent", new URL(url, location.href));

/** Uploads a session's records in the background, and retries every `RETRY_INTERVAL_MS`. */
export class Uploader {
  /** Resolves once the host has stored the finished session. */
  completion;
  /** The cause of the last failed upload. */
  lastError = "";

  #session;
  #host;
  #sentKey;
  #pendingFlush = null;
  #resolveCompletion;
  #timer;
  #isFinishing = false;

  /**
   * @param {Session} session A session that has been started.
   * @param {Object} host The result of `createHostAdapter`.
   * @param {string} url The upload URL.
   */
  constructor(session, host, url) {
    this.#session = session;
    this.#host = host;
    this.#sentKey = getSentKey(session, url);
    this.completion = new Promise((resolve) => (this.#resolveCompletion = resolve));
    this.#timer = setInterval(() => this.flush(), RETRY_INTERVAL_MS);
    addEventListener("online", () => this.flush());
  }

  /** Sends the unsent records. Returns whether the host has stored the finished session. */
  flush() {
    this.#pendingFlush ??= this.#sendRecords().finally(() => (this.#pendingFlush = null));
    return this.#pendingFlush;
  }

  /**
   * As `flush`, but also ends the host's run once the session is stored. A tab calls it at its
   * last screen, and not when another tab finishes, because an ended run cannot be reloaded.
   */
  finish() {
    this.#isFinishing = true;
    return this.flush();
  }

  #getNextBatch() {
    const { records, plan } = this.#session;
    const sentIds = new Set(readValue(this.#sentKey));
    const unsentRecords = records.filter((record) => !sentIds.has(getRecordId(record)));
    if (!this.#host.sendsWholeSession) return unsentRecords.slice(0, MAX_BATCH_SIZE);
    return unsentRecords.length && records.length === plan.length ? records : [];
  }

  async #sendRecords() {
    const session = this.#session;
    try {
      for (let batch; (batch = this.#getNextBatch()).length;) {
        await this.#host.sendUpload(session.createUpload(batch), session.filename);
        const sentIds = new Set([...(readValue(this.#sentKey) ?? []), ...batch.map(getRecordId)]);
        writeValue(this.#sentKey, [...sentIds]);
      }
    } catch (error) {
      this.lastError = error.message;
      return false;
    }
    if (session.remainingSteps.length) return false;
    writeValue(session.getKey("delivered"), true);
    if (!this.#isFinishing) return true;
    try {
      await this.#host.endRun?.();
      clearInterval(this.#timer);
    } catch {
      // The records are stored, so the participant need not wait for the timer's next attempt.
    }
    this.#resolveCompletion();
    return true;
  }
}

/**
 * Checks whether a finished session was uploaded only to another URL, as in an earlier JATOS run.
 * @param {Session} session
 * @param {string} url The current upload URL.
 * @returns {boolean}
 */
export const wasDeliveredToOtherUrl = (session, url) =>
  Boolean(readValue(session.getKey("delivered"))) && !readValue(getSentKey(session, url));
