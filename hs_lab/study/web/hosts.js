// An adapter for each host that stores responses. An adapter has these members:
//
//   getParameters()                 the query parameters of the link that the participant opened
//   sendUpload(upload, filename)    resolves once the host has stored `upload`
//   sendsWholeSession               whether it sends one upload at the end, not one for each trial
//   endRun()                        if the host tracks runs, marks this one as finished

import { downloadJson, requestBody, sendRequest } from "./network.js";

// A redirected POST would be repeated as a GET, and seem to succeed.
function createPostOptions(body, headers) {
  return { method: "POST", body, headers, redirect: "error" };
}

const createJsonPostOptions = (content) =>
  createPostOptions(JSON.stringify(content), { "Content-Type": "application/json" });

const createPlainAdapter = ({ responses_url: url }) => ({
  getParameters: async () => new URLSearchParams(location.search),
  sendUpload: (upload) => requestBody(url, createJsonPostOptions(upload)),
});

const DATAPIPE_TIMEOUT_MS = 65_000; // DataPipe's own limit is 60 s
const DATAPIPE_DUPLICATE_ERRORS = ["FILE_EXISTS", "OSF_FILE_EXISTS"];

/** DataPipe counts every file against the session limit, and cannot append to one. */
const createDataPipeAdapter = (study) => ({
  ...createPlainAdapter(study),
  sendsWholeSession: true,
  async sendUpload(upload, filename) {
    // A new experiment rejects data that has no top-level `trial_type`.
    const data = JSON.stringify([{ trial_type: "heider-simmel", ...upload }]);
    const { ok, status, body } = await sendRequest(study.responses_url, {
      ...createJsonPostOptions({ experimentID: study.datapipe, filename, data }),
      timeoutMs: DATAPIPE_TIMEOUT_MS,
    });
    if (ok) return;
    const { error = `HTTP ${status}` } = await body
      .text()
      .then(JSON.parse)
      .catch(() => ({}));
    // `filename` has the session's random id, so a duplicate means an earlier attempt succeeded.
    if (!DATAPIPE_DUPLICATE_ERRORS.includes(error)) throw new Error(`DataPipe: ${error}`);
  },
});

/** JATOS serves the page as /publix/RUN/COMPONENT/start. These are the requests of its jatos.js. */
function createJatosAdapter({ responses_url: url }) {
  const headers = { "X-Requested-With": "XMLHttpRequest" }; // otherwise JATOS returns HTML
  const textHeaders = { ...headers, "Content-Type": "text/plain; charset=UTF-8" };
  return {
    async getParameters() {
      const { urlQueryParameters } = await downloadJson("initData", { headers });
      return new URLSearchParams(urlQueryParameters ?? {});
    },
    // POST appends to the run's result data, with no separator.
    sendUpload: (upload) =>
      requestBody(url, createPostOptions(`${JSON.stringify(upload)}\n`, textHeaders)),
    endRun: () => requestBody("../end?successful=true", { headers, cache: "no-store" }),
  };
}

const ADAPTER_FACTORIES = {
  post: createPlainAdapter,
  datapipe: createDataPipeAdapter,
  jatos: createJatosAdapter,
};

/**
 * Creates the adapter for a study's protocol.
 * @param {Object} study The content of study.json.
 * @returns {Object} The adapter, with the members listed at the top of this file.
 */
export const createHostAdapter = (study) => ADAPTER_FACTORIES[study.protocol ?? "post"](study);
