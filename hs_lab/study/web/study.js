// The entry point, which runs the study's timeline from consent to the completion screen.

import { HoldControls } from "./hold-controls.js";
import { createHostAdapter } from "./hosts.js";
import { downloadJson } from "./network.js";
import { createPlan, createSessionMetadata, getParticipantId } from "./plan.js";
import {
  createButton,
  createDetail,
  createElement,
  createParagraphs,
  createPrompt,
  createRow,
  runWithRetry,
  showButtons,
  showFinalScreen,
  showScreen,
} from "./screens.js";
import { Session } from "./session.js";
import { runStep } from "./trials.js";
import { wasDeliveredToOtherUrl, Uploader } from "./uploader.js";
import { canPlayClips, preloadClips } from "./videos.js";

// The error texts for a failure to load study.json are data attributes in index.html.
const startupDisplay = document.querySelector(".startup-message");
const startupText = { ...startupDisplay.dataset };
const loadAtStartup = (action) => runWithRetry(startupDisplay, startupText, action);
const study = await loadAtStartup(() => downloadJson("study.json"));
const host = createHostAdapter(study);
const parameters = await loadAtStartup(() => host.getParameters());
const participant = getParticipantId(parameters);
const session = new Session(study.id, participant);
const { words } = study;
let uploader = null;
let holdControls = null;

/** A jsPsych plugin that calls its parameter `show` with a `ScreenContext`. */
class ScreenPlugin {
  static info = {
    name: "screen",
    version: "1",
    parameters: { show: { type: jsPsychModule.ParameterType.FUNCTION } },
    data: {},
  };

  constructor(jsPsych) {
    this.jsPsych = jsPsych;
  }

  async trial(display, { show }) {
    await show({ ...study, display, jsPsych: this.jsPsych, holdControls });
  }
}

const showNotice = (display, text) => showButtons(display, [createPrompt(text)], [words.next]);

function updateProgress({ progressBar }) {
  progressBar.progress = session.records.length / session.plan.length;
}

async function checkCodecSupport({ display }) {
  if (session.metadata && !session.remainingSteps.length) return;
  if (!canPlayClips()) await showFinalScreen(display, createPrompt(words.unsupported));
}

async function requestConsent({ display }) {
  if (session.metadata || !study.consent) return;
  const content = [createElement("h1", {}, study.title), createParagraphs(study.consent)];
  if ((await showButtons(display, content, [words.agree, words.decline])) === 0) return;
  const isStartedInOtherTab = session.load();
  await showFinalScreen(display, createPrompt(isStartedInOtherTab ? words.begun : words.declined));
}

function startSession({ jsPsych }) {
  const metadata = createSessionMetadata(study, parameters);
  session.start(metadata, createPlan(study, metadata, jsPsych.randomization));
  if (study.responses_url) uploader = new Uploader(session, host, study.responses_url);
  uploader?.flush();
  updateProgress(jsPsych);
  if (study.questions.some(({ kind }) => kind === "hold")) holdControls = new HoldControls(words);
}

async function loadClips({ display }) {
  const clips = session.remainingSteps.map((step) => step.clip).filter(Boolean);
  await runWithRetry(display, { message: words.failed, retryLabel: words.retry }, () => {
    const progressBar = createElement("progress", { value: 0 });
    display.replaceChildren(createPrompt(words.loading), progressBar);
    return preloadClips(clips, study.id, progressBar);
  });
}

async function showInstructions({ display }) {
  if (!session.remainingSteps.length) return;
  if (session.records.length || session.getViewingCount(session.plan[0])) {
    return showNotice(display, words.resume);
  }
  const pages = study.instructions;
  for (let index = 0; index < pages.length;) {
    const labels = index ? [words.back, words.next] : [words.next];
    const pressedIndex = await showButtons(display, [createParagraphs(pages[index])], labels);
    index += pressedIndex === labels.length - 1 ? 1 : -1;
  }
}

/** The next step is read from storage each time, since another tab may have finished some. */
async function runNextStep(context) {
  const [step] = session.remainingSteps;
  if (!step) return;
  const isPractice = step.kind === "practice";
  const followsPractice = session.plan[step.index - 1]?.kind === "practice";
  if (isPractice !== followsPractice) {
    await showNotice(context.display, isPractice ? words.practice : words.begin);
  }
  const isRecorded = await runStep(context, session, step);
  uploader?.flush();
  updateProgress(context.jsPsych);
  if (isRecorded || !session.remainingSteps.length) return;
  await showNotice(context.display, words.resume);
}

/** Returns once the host has stored the session or the participant has saved it as a file. */
async function deliverResponses({ display }) {
  for (let isSaved = false; !isSaved;) {
    display.replaceChildren(createPrompt(words.sending));
    if (await uploader?.finish()) return;
    isSaved = await showScreen(display, (respond) => {
      const saveButton = createButton(words.download, () => {
        session.downloadFile();
        respond(true);
      });
      if (!uploader) return [createPrompt(words.save), createRow(saveButton)];
      uploader.completion.then(() => respond(true));
      const buttons = createRow(
        saveButton,
        createButton(words.retry, () => respond(false)),
      );
      return [createPrompt(words.unsent), createDetail(uploader.lastError), buttons];
    });
  }
}

async function showCompletionScreen({ display }) {
  const controls = [createButton(words.download, () => session.downloadFile())];
  if (study.completion_url) {
    const link = { className: "button", href: study.completion_url };
    controls.unshift(createElement("a", link, words.complete));
  }
  if (!participant && !host.endRun) {
    const restartStudy = () => {
      session.deactivate();
      location.reload();
    };
    controls.push(createButton(words.again, restartStudy));
  }
  await showFinalScreen(display, createPrompt(words.thanks), createRow(...controls));
}

// Without an id, a run that follows a finished one belongs to a new participant.
const isAnonymousRun = host.endRun && !participant;
if (isAnonymousRun && session.metadata && wasDeliveredToOtherUrl(session, study.responses_url)) {
  session.deactivate();
}

// The interval of a double click, unlike that of a double tap, can exceed POST_RESPONSE_DELAY_MS.
function ignoreRepeatedClick(event) {
  const isRepeated = event.detail > 1 && event.pointerType !== "touch";
  if (isRepeated && event.target.closest("button")) event.stopPropagation();
}
addEventListener("click", ignoreRepeatedClick, { capture: true });

const createTrial = (show) => ({ type: ScreenPlugin, show });
const setupScreens = [checkCodecSupport, requestConsent, startSession, loadClips, showInstructions];
const timeline = [
  ...setupScreens.map(createTrial),
  { timeline: [createTrial(runNextStep)], loop_function: () => session.remainingSteps.length > 0 },
  ...[deliverResponses, showCompletionScreen].map(createTrial),
];
try {
  document.body.replaceChildren();
  const options = {
    show_progress_bar: true,
    auto_update_progress_bar: false,
    message_progress_bar: "",
  };
  await initJsPsych(options).run(timeline);
} catch (error) {
  console.error(error);
  startupDisplay.replaceChildren(createPrompt(words.unavailable), createDetail(error.message));
  document.body.replaceChildren(startupDisplay);
}
