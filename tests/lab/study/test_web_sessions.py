"""End-to-end sessions in Chromium, from the first screen to the analysis."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hs_envs.rendering.style import PALETTE
from hs_lab.study.analysis import analyse_study
from hs_lab.study.report import save_report
from hs_lab.study.server import StudyServer

from .support import FAST_TIMERS_SCRIPT, Tab, build_test_study, make_clips, run_server

MARKUP = "<img src=x onerror=alert(1)> & <b>bold</b>"
TONE_SPY_SCRIPT = """
window.tones = [];
const prototype = OscillatorNode.prototype, start = prototype.start;
prototype.start = function () { tones.push(this.frequency.value); start.call(this); };
"""
READ_FIRST_FRAME_SCRIPT = """async () => {
    const video = Object.assign(document.createElement("video"), { muted: true });
    video.src = URL.createObjectURL(await (await fetch("videos/clip-0001.mp4")).blob());
    await video.play();
    const canvas = new OffscreenCanvas(640, 480).getContext("2d");
    canvas.drawImage(video, 0, 0);
    const pixels = new Uint32Array(canvas.getImageData(0, 0, 640, 480).data.buffer);
    return [...pixels.filter((pixel) => pixel != 0xffffffff)];
}"""
ALL_QUESTIONS_TOML = f"""
title = '{MARKUP}'
consent = "Do you agree?\\n\\n{MARKUP}"
instructions = ['{MARKUP}', "Second page"]
tasks = ["class", "agent", "yes_no"]
catch = 1
completion_url = "https://example.org/complete?cc=C0DE"
exclude.dropped_frames = 1
questions = [
    {{name = "alive", prompt = "How alive?", ends = ["Not at all", "Very"]}},
    {{name = "mood", prompt = "Your mood?", options = ['{MARKUP}', "=calm"], when = "end"}},
    {{name = "remarks", prompt = "Any remarks?", when = "end"}},
]
"""
AGENT_RATINGS = [70, 80, 96, 0]  # by participant


@pytest.fixture(scope="module")
def four_clips(tmp_path_factory):
    return make_clips(tmp_path_factory.mktemp("four_clips"), 2, 0.15, size=[160, 120])


@pytest.fixture
def context(desktop):
    """A context that fails the test on an exception, dialog, warning or external request."""
    errors = []

    def check_request(request):
        if "//127.0.0.1:" not in request.url and not request.url.endswith("/out/report.html"):
            errors.append(request.url)

    desktop.on("weberror", lambda event: errors.append(event.error))
    desktop.on("dialog", lambda dialog: errors.append(dialog))
    desktop.on("console", lambda message: message.type == "warning" and errors.append(message))
    desktop.on("request", check_request)
    yield desktop
    assert not errors


def answer_trial(tab, participant_index):
    """Answer one trial. Return the button order for `class`, or None for a catch trial.

    Participant 3 fails the catch trial. Only participant 0 classifies two agents as human-object.
    """
    tab.page.locator("kbd").first.wait_for()
    if "please choose" in (prompt := tab.page.inner_text(".prompt")):
        tab.save_screenshot("catch")
        correct = prompt.rpartition(" ")[2]
        tab.press_button({"Yes": "No", "No": "Yes"}[correct] if participant_index == 3 else correct)
        return None
    clip = tab.manifest.loc[tab.shown_clip]
    has_agents = clip["kind"] == "agents"
    tab.wait_for_text("interacting?", "yes_no")
    tab.page.get_by_role("button", name="Yes" if has_agents else "No").dblclick()
    tab.wait_for_text("What were", "class")
    button_order = tuple(tab.page.get_by_role("button").all_inner_texts())
    if has_agents and participant_index == 0:
        blocker_colour = clip["colours"].split(",")[1]
        tab.press_button("A person and").wait_for_text("Which one", "agent")
        tab.press_button(blocker_colour)
    else:
        tab.press_button("Two people" if has_agents else "Two objects")
    assert tab.wait_for_text("How alive", "slider").page.get_by_role("button").is_disabled()
    tab.page.get_by_role("slider").fill(f"{AGENT_RATINGS[participant_index] if has_agents else 20}")
    tab.save_screenshot("slider-moved")
    tab.press_button("Continue")
    return button_order


def test_choice_slider_and_text_answers_give_expected_statistics(context, four_clips, tmp_path):
    study, button_orders = build_test_study(tmp_path, four_clips, ALL_QUESTIONS_TOML), set()
    with run_server(StudyServer(study)) as url:
        tab = Tab(context, study, f"{url}?simulated&PROLIFIC_PID=declines")
        page = tab.wait_for_text(MARKUP, "consent").press_button("I do not agree").page
        tab.wait_for_text("Nothing has been recorded", "declined")
        assert page.evaluate("localStorage.length") == 0
        assert page.inner_text("body").strip().startswith("Nothing")
        for index in range(4):
            page.goto(f"{url}?simulated&PROLIFIC_PID=p{index}&STUDY_ID=s&SESSION_ID=x{index}")
            tab.press_button("I agree")
            page.get_by_role("button", name="Continue").wait_for()
            tab.wait_for_text(MARKUP, "instructions").press_button("Continue")
            tab.wait_for_text("Second page").press_button("Continue")
            button_orders |= {answer_trial(tab, index) for _ in range(5)}
            tab.wait_for_text(MARKUP, "custom-choice")
            page.keyboard.press("2")
            page.get_by_role("textbox").fill(f"=1+1 {MARKUP}")
            tab.wait_for_text("remarks", "text").press_button("Continue")
            link = tab.wait_for_text("Thank you", "thanks").page.get_by_role("link")
            assert link.get_attribute("href") == "https://example.org/complete?cc=C0DE"
    assert len(button_orders - {None}) == 3

    result = analyse_study(study.directory)
    participants = result.trials.participants.set_index("participant")
    assert participants["excluded"].to_dict() == {"p0": "", "p1": "", "p2": "", "p3": "catch"}
    assert participants["prolific_session"].tolist() == ["x0", "x1", "x2", "x3"]
    means = result.conditions.set_index(["question", "measure", "condition"])["mean"]
    proportions = means.loc["class"].unstack(0)[["hh", "ho", "oo"]].to_numpy()
    assert proportions == pytest.approx(np.array([[2 / 3, 1 / 3, 0], [0, 0, 1]]))
    assert means.loc["yes_no"].tolist() == [1, 0]
    assert means.loc["alive"].tolist() == [82, 20]
    assert means.loc["agent"].droplevel(1).to_dict() == {"blocker_0": 1, "leaver_0": 0}
    tests = result.tests.query("question == 'alive'").set_index("test")
    paired_test = tests.loc["paired t over participants", ["statistic", "p"]]
    assert list(paired_test) == pytest.approx(list(stats.ttest_rel(AGENT_RATINGS[:3], [20] * 3)))
    assert result.reliability.set_index("question")["split_half"]["yes_no"] == pytest.approx(1)

    save_report(result, tmp_path / "out")
    end_answers = pd.read_csv(tmp_path / "out/answers.csv").query("kind == 'end'")
    assert set(end_answers["answer"]) == {"'=calm", f"'=1+1 {MARKUP}"}
    page.goto((tmp_path / "out/report.html").as_uri())
    tab.wait_for_text(f"=1+1 {MARKUP}").wait_for_text("These answers are simulated")
    assert page.locator("b, img[src=x]").count() == 0


def test_held_keys_are_recorded_per_frame_and_no_key_triggers_a_beep(context, tmp_path):
    clips = make_clips(tmp_path / "set", 1, 3, look="dots", size=[160, 120], observers=["cif"])
    toml = "consent = false\ntasks = 'hold'\nexclude.dropped_frames = 1"
    study, switch_times = build_test_study(tmp_path, clips, toml), {}
    with run_server(StudyServer(study)) as url:
        tab = Tab(context, study, f"{url}?simulated", (TONE_SPY_SCRIPT, FAST_TIMERS_SCRIPT))
        page, keyboard = tab.page, tab.page.keyboard

        def wait_for_video_time(seconds):
            time = "document.querySelector('video')?.currentTime"
            return page.wait_for_function(f"() => {time} > {seconds} && {time}").json_value()

        for _ in range(2):
            tab.wait_for_text("Hold down", "hold-start")
            keyboard.down("ArrowLeft")
            tab.press_button("Start")
            before = wait_for_video_time(0.5)
            kind = tab.manifest["kind"][clip := tab.shown_clip]
            keyboard.down("ArrowDown" if kind == "agents" else "ArrowRight")
            keyboard.up("ArrowLeft")
            if kind == "objects":
                keyboard.up("ArrowRight")
            switch_times[clip] = kind, before, wait_for_video_time(0)
            if kind == "agents":
                tab.save_screenshot("hold")
            page.locator("video").wait_for(state="detached")
            keyboard.up("ArrowDown")
        tones = tab.wait_for_text("Thank you").page.evaluate("tones")
    result = analyse_study(study.directory)
    beeps = result.trials.trials.query("kind == 'trial'").set_index("condition")["beeps"]
    assert (beeps["agents"], tones) == (0, [500] * int(beeps["objects"]))
    assert tones
    for clip, (kind, before, after) in switch_times.items():
        ratings = result.frames[result.frames["clip"] == clip].set_index("time")["mean"]
        assert set(ratings.loc[: before - 0.05]) == {1}
        later_ratings = ratings.loc[after + 0.05 :]
        assert (later_ratings == 0.5).all() if kind == "agents" else later_ratings.isna().all()
    save_report(result, tmp_path / "out")


def test_reload_and_failed_uploads_neither_lose_nor_duplicate_trials(context, four_clips, tmp_path):
    toml = "consent = 'Agreed?'\ntasks = 'yes_no'\npractice = 1\nexclude.dropped_frames = 1"
    study, shown_clips = build_test_study(tmp_path, four_clips, toml), []

    def answer_yes():
        shown_clips.append(tab.wait_for_text("interacting?").shown_clip)
        tab.press_button("Yes")

    with run_server(StudyServer(study)) as url:
        tab = Tab(context, study, f"{url}?simulated").press_button("I agree")
        page = tab.wait_for_text("some practice", "practice").press_button("Continue").page
        with page.expect_response("**/responses"):
            answer_yes()
        (uploaded,) = (study.directory / "responses").glob("*.json")
        assert len(json.loads(uploaded.read_text())["records"]) == 1
        page.route("**/responses", lambda route: route.fulfill(status=503))
        tab.wait_for_text("practice is over").press_button("Continue")
        answer_yes()
        page.reload()
        tab.wait_for_text("have been kept", "resume").press_button("Continue")
        answer_yes()
        answer_yes()
        tab.wait_for_text("could not be sent", "unsent")
        downloaded = tab.download_file(tmp_path / "downloaded.json")
        assert len(json.loads(uploaded.read_text())["records"]) == 1
        page.unroute("**/responses")
        page.reload()
        tab.wait_for_text("Thank you")
    assert sorted(shown_clips) == study.stimuli.manifest.index.tolist()
    for files in [uploaded], [downloaded], [uploaded, downloaded, downloaded]:
        answers = analyse_study(study.directory, files).trials.included_answers
        assert answers["clip"].tolist() == shown_clips[1:]


def test_site_runs_on_a_static_host_and_uploads_to_another_origin(context, tmp_path):
    clips, bodies = make_clips(tmp_path / "set", 1, 0.15), []

    class CorsHandler(SimpleHTTPRequestHandler):
        def do_OPTIONS(self):
            self.send_response(204)
            self.send_header("Access-Control-Allow-Origin", "*")
            self.send_header("Access-Control-Allow-Headers", "Content-Type")
            self.end_headers()

        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.do_OPTIONS()

    handler = partial(CorsHandler, directory=tmp_path / "www")
    with (
        run_server(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as site_url,
        run_server(ThreadingHTTPServer(("127.0.0.1", 0), handler)) as upload_url,
    ):
        toml = f"consent = false\ntasks = 'agent'\nresponses_url = '{upload_url}in'"
        study = build_test_study(tmp_path, clips, f"{toml}\nexclude.dropped_frames = 1")
        shutil.copytree(study.directory / "site", tmp_path / "www/sub/path")
        tab = Tab(context, study, f"{site_url}sub/path/?simulated&participant={{{{%25ID%25}}}}")
        tab.press_button("red").press_button("red").wait_for_text("Thank you")
        pixels = tab.page.evaluate(READ_FIRST_FRAME_SCRIPT)
    colours = np.array(pixels, "<u4").view(np.uint8).reshape(-1, 4)[:, :3]
    for name in "red", "green":  # most of a disc of 1,257 pixels
        assert (np.abs(colours - np.array(PALETTE[name])).max(axis=1) <= 6).sum() > 800
    (tmp_path / "log.txt").write_bytes(b"".join(bodies))
    trials = analyse_study(study.directory, [tmp_path / "log.txt"]).trials
    assert trials.included_answers["answer"].tolist() == ["red"] * 2
    assert "ID" not in trials.participants["participant"][0]
    public_spec = (tmp_path / "www/sub/path/study.json").read_text()
    assert not any(name in public_spec for name in ("agents", "leaver", "collision"))
