// Determines a participant's id, counterbalancing slot and trial order.

/**
 * @typedef {Object} Step One entry of a session's plan.
 * @property {number} index Its index in the plan.
 * @property {"practice"|"trial"|"catch"|"end"} kind
 * @property {string} [clip] The name of its clip. The end step has none.
 */

const ROTATION_COUNT = 6; // of the button order; divisible by two and by three options

/** Returns null for an unfilled placeholder such as {{%ID%}}, which everyone would share. */
function getParameter(parameters, name) {
  const value = parameters.get(name) ?? "";
  return /^[^{}]{1,200}$/.test(value) ? value : null;
}

/**
 * Reads the participant's id from the study link.
 * @param {URLSearchParams} parameters The link's query parameters.
 * @returns {?string} Null if the link has no id.
 */
export const getParticipantId = (parameters) =>
  getParameter(parameters, "PROLIFIC_PID") ?? getParameter(parameters, "participant");

const createRandomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(10)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");

function hashText(text) {
  let value = 2166136261; // FNV-1a
  for (const character of text) value = Math.imul(value ^ character.codePointAt(0), 16777619);
  return value >>> 8;
}

/**
 * Creates a new session's metadata. Successive slots cycle through sets, then button rotations.
 * @param {Object} study The content of study.json.
 * @param {URLSearchParams} parameters The link's query parameters.
 * @returns {Object} The session's fields in the responses format.
 */
export function createSessionMetadata(study, parameters) {
  const session = createRandomId();
  const participant = getParticipantId(parameters) ?? session;
  const slotParameter = parameters.get("slot");
  const requestedSlot = /^\d{1,9}$/.test(slotParameter) ? Number(slotParameter) : study.slot;
  const slot = requestedSlot ?? hashText(participant) % (ROTATION_COUNT * study.sets.length);
  return {
    study: study.id,
    session,
    participant,
    prolific_study: getParameter(parameters, "STUDY_ID"),
    prolific_session: getParameter(parameters, "SESSION_ID"),
    simulated: parameters.has("simulated"),
    started: new Date().toISOString(),
    slot,
    set: study.sets[slot % study.sets.length].number,
    turn: Math.floor(slot / study.sets.length) % ROTATION_COUNT, // the button rotation
  };
}

/**
 * Creates a session's steps: practice, shuffled trials with evenly spaced catch trials, the end.
 * @param {Object} study The content of study.json.
 * @param {Object} metadata The result of `createSessionMetadata`.
 * @param {Object} randomization jsPsych's randomization module.
 * @returns {Step[]}
 */
export function createPlan(study, metadata, { shuffle, randomInt }) {
  const { practice, trials } = study.sets.find((set) => set.number === metadata.set);
  const steps = shuffle(trials).map((clip) => ({ kind: "trial", clip }));
  // A catch trial repeats an earlier clip, so that every trial is a first viewing.
  for (let block = study.catch; block > 0; block--) {
    const index = Math.ceil(((block - Math.random()) * trials.length) / study.catch);
    steps.splice(index, 0, { kind: "catch", clip: steps[randomInt(0, index - 1)].clip });
  }
  const practiceSteps = shuffle(practice).map((clip) => ({ kind: "practice", clip }));
  return [...practiceSteps, ...steps, { kind: "end" }].map((step, index) => ({ ...step, index }));
}
