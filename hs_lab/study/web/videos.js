// Preloads and plays the clips. jsPsych's own preloader never returns on a status other than 404.

import { downloadBlob } from "./network.js";
import { createButton, createElement, sleep } from "./screens.js";

const MAX_CONCURRENT_DOWNLOADS = 6;
const FIXATION_MS = 500;
const STALL_TIMEOUT_SECONDS = 10;
const objectUrls = new Map();

/** Returns whether the browser can decode the clips, which are H.264 in MP4. */
export const canPlayClips = () =>
  Boolean(createElement("video").canPlayType('video/mp4; codecs="avc1.42E01E"'));

/**
 * Downloads the clips that are not yet in memory.
 * @param {string[]} clips The clips' names.
 * @param {string} studyId Added to each URL, so that another study's cached video is not used.
 * @param {HTMLProgressElement} progressBar Advanced after each download.
 */
export async function preloadClips(clips, studyId, progressBar) {
  const queue = [...new Set(clips)].filter((clip) => !objectUrls.has(clip));
  progressBar.max = queue.length;
  const drainQueue = async () => {
    for (let clip; (clip = queue.pop()); progressBar.value++) {
      const blob = await downloadBlob(`videos/${clip}.mp4?study=${studyId}`, { type: "video/mp4" });
      objectUrls.set(clip, URL.createObjectURL(blob));
    }
  };
  await Promise.all(Array.from({ length: MAX_CONCURRENT_DOWNLOADS }, drainQueue));
}

/**
 * Plays `video` to its end, and returns the seconds for which it `played` and whether the page was
 * `hidden`. `playButton` is shown whenever the browser refuses to play or pauses the video.
 * Rejects on a decoding error or a stall.
 */
async function playToEnd(video, playButton, onStart) {
  let startTime;
  let hidden = document.hidden;
  let stallTimer;
  const requestPlayback = () => {
    playButton.hidden = true;
    video.play().catch(() => (playButton.hidden = false));
  };
  const handleVisibility = () => {
    hidden ||= document.hidden;
    if (!document.hidden && !video.ended) requestPlayback(); // a hidden video may have been paused
  };
  playButton.onclick = requestPlayback;
  video.onpause = () => (playButton.hidden = video.ended);
  video.onplaying = () => {
    if (startTime === undefined) onStart();
    startTime ??= performance.now();
  };
  document.addEventListener("visibilitychange", handleVisibility);
  try {
    await new Promise((resolve, reject) => {
      video.onended = resolve;
      video.onerror = () =>
        reject(new Error(video.error.message || `MediaError ${video.error.code}`));
      if (video.error) video.onerror();
      let lastPosition = 0;
      let stalledSeconds = 0;
      stallTimer = setInterval(() => {
        const isStalled =
          video.currentTime === lastPosition && playButton.hidden && !document.hidden;
        stalledSeconds = isStalled ? stalledSeconds + 1 : 0;
        lastPosition = video.currentTime;
        if (stalledSeconds < STALL_TIMEOUT_SECONDS) return;
        reject(new Error(`The video did not advance for ${STALL_TIMEOUT_SECONDS} s.`));
      }, 1000);
      requestPlayback();
    });
  } finally {
    clearInterval(stallTimer);
    document.removeEventListener("visibilitychange", handleVisibility);
  }
  return { played: Math.round(performance.now() - startTime) / 1000, hidden };
}

/**
 * Shows a fixation cross, and then plays a clip to its end.
 * @param {ScreenContext} context
 * @param {string} clip The name of a preloaded clip.
 * @param {Object} options
 * @param {?HoldControls} options.holdControls If given, it records ratings during playback.
 * @param {Function} options.onStart Called when playback starts.
 * @returns {Promise<Object>} The record's playback fields and any ratings.
 */
export async function playClip({ display, words }, clip, { holdControls, onStart }) {
  const video = createElement("video", { muted: true, playsInline: true, preload: "auto" });
  Object.assign(video, { disablePictureInPicture: true, src: objectUrls.get(clip) });
  video.oncontextmenu = () => false; // its menu has playback controls
  video.load();
  display.replaceChildren(createElement("div", { className: "fixation" }, "+"));
  await sleep(FIXATION_MS);

  const playButton = createButton(words.play);
  display.replaceChildren(createElement("div", { className: "player" }, video, playButton));
  const stopRecording = holdControls?.recordRatings(video);
  try {
    const playback = await playToEnd(video, playButton, onStart);
    const { droppedVideoFrames } = video.getVideoPlaybackQuality();
    return { dropped_frames: droppedVideoFrames, ...playback, ...stopRecording?.() };
  } finally {
    stopRecording?.();
    video.removeAttribute("src"); // frees its decoder, of which a page has a limited number
    video.load();
    display.replaceChildren();
  }
}
