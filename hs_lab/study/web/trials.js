// Runs one step of the plan. The step may have been started before a reload, and another tab may
// advance it during any `await`, so storage is read again after each.

import { askQuestion, createCatchQuestion, prepareQuestion } from "./questions.js";
import { runWithRetry } from "./screens.js";
import { playClip } from "./videos.js";

const PLAYBACK_KEY = "playback";
const getAnswerKey = (question) => `answers/${question.name}`;

/** The first complete viewing gives the playback fields and the held ratings. */
async function showClip(context, session, step) {
  const hasPlayback = () => session.getPartialResult(step, PLAYBACK_KEY);
  try {
    if (!hasPlayback()) await context.holdControls?.waitForStart(context);
    if (session.getRecord(step)) return;
    const holdControls = hasPlayback() ? null : context.holdControls;
    if (!holdControls) context.holdControls?.hide();
    const onStart = () => session.incrementViewingCount(step);
    const playback = await playClip(context, step.clip, { holdControls, onStart });
    session.addPartialResult(step, PLAYBACK_KEY, playback);
  } finally {
    context.holdControls?.hide();
  }
}

function getQuestions(context, step, rotation) {
  if (step.kind === "catch") return [createCatchQuestion(context, rotation)];
  return context.questions
    .filter(({ kind, when }) => kind !== "hold" && when === (step.clip ? "clip" : "end"))
    .map((question) => prepareQuestion(question, context.dots[step.clip], rotation));
}

/**
 * Plays a step's clip, asks its questions and stores its record.
 * @param {ScreenContext} context
 * @param {Session} session
 * @param {Step} step
 * @returns {Promise<boolean>} False if another tab finished the step first.
 */
export async function runStep(context, session, step) {
  const failureText = { message: context.words.failed, retryLabel: context.words.retry };
  if (step.clip) {
    await runWithRetry(context.display, failureText, () => showClip(context, session, step));
  }
  const { turn: rotation } = session.metadata;
  const questions = getQuestions(context, step, rotation);
  const record = { ...session.getPartialResult(step, PLAYBACK_KEY), answers: {}, seconds: {} };
  for (const question of questions) {
    const conditions = Object.entries(question.only_if ?? {});
    if (conditions.some(([name, answer]) => record.answers[name] !== answer)) continue;
    const key = getAnswerKey(question);
    if (!session.getRecord(step) && !session.getPartialResult(step, key)) {
      const response = await askQuestion(context, question);
      session.addPartialResult(step, key, { ...response, expected: question.expected });
    }
    const response = session.getPartialResult(step, key);
    if (!response) return false; // another tab's record has replaced the partial results
    record.answers[question.name] = response.answer;
    record.seconds[question.name] = response.seconds;
    if (response.expected) record.wanted = response.expected; // the stored key
  }
  if (session.getRecord(step)) return false;
  session.addRecord(step, record, [PLAYBACK_KEY, ...questions.map(getAnswerKey)]);
  return true;
}
