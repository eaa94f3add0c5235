// HTTP requests with timeouts, whose errors name the URL and the cause.

import { sleep } from "./screens.js";

const TIMEOUT_MS = 15_000;
const MAX_ATTEMPTS = 3;
const RETRY_DELAY_MS = 500;

/**
 * Sends a request and reads the whole response.
 * @param {string} url
 * @param {Object} [options] The options of `fetch`, and the two below.
 * @param {number} [options.timeoutMs] Restarts with each chunk, so that a slow download succeeds
 *   and a stalled one fails.
 * @param {string} [options.type] The MIME type of the returned `body`.
 * @returns {Promise<{ok: boolean, status: number, body: Blob}>}
 * @throws {Error} On a network error or, with `isTimeout` set, a timeout.
 */
export async function sendRequest(url, { timeoutMs = TIMEOUT_MS, type, ...options } = {}) {
  const controller = new AbortController();
  let timer;
  const restartTimer = () => {
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(), timeoutMs);
  };
  try {
    restartTimer();
    const { ok, status, body } = await fetch(url, { ...options, signal: controller.signal });
    const chunks = [];
    for (let reader = body?.getReader(); reader; restartTimer()) {
      const { done, value } = await reader.read();
      if (done) break;
      chunks.push(value);
    }
    return { ok, status, body: new Blob(chunks, { type }) };
  } catch (error) {
    const isTimeout = controller.signal.aborted;
    const cause = isTimeout ? `no response for ${timeoutMs / 1000} s` : error.message;
    throw Object.assign(new Error(`${url}: ${cause}`), { isTimeout });
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Sends a request, and throws unless the status is 2xx.
 * @param {string} url
 * @param {Object} [options] As for `sendRequest`.
 * @returns {Promise<Blob>} The response body.
 */
export async function requestBody(url, options) {
  const { ok, status, body } = await sendRequest(url, options);
  if (!ok) throw new Error(`${url}: HTTP ${status}`);
  return body;
}

/**
 * Calls `requestBody` up to `MAX_ATTEMPTS` times. A timeout is not retried.
 * @param {string} url
 * @param {Object} [options] As for `sendRequest`.
 * @returns {Promise<Blob>} The response body.
 */
export async function downloadBlob(url, options) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await requestBody(url, options);
    } catch (error) {
      if (error.isTimeout || attempt === MAX_ATTEMPTS) throw error;
      await sleep(RETRY_DELAY_MS * attempt);
    }
  }
}

/**
 * Downloads a JSON document, and revalidates any cached copy.
 * @param {string} url
 * @param {Object} [options] As for `sendRequest`.
 * @returns {Promise<*>} The parsed document.
 */
export async function downloadJson(url, options) {
  const body = await downloadBlob(url, { cache: "no-cache", ...options });
  return JSON.parse(await body.text());
}
