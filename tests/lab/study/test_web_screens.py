"""A study's screens on a phone, and their recovery from failures to load, play and send."""

import json

import pytest

from hs_lab.study.analysis import analyse_study

from .support import (
    FAST_TIMERS_SCRIPT,
    HOSTS,
    PHONE,
    Tab,
    build_test_study,
    make_clips,
    run_server,
)

FAST_TIMEOUTS_SCRIPT = """
const { setTimeout: timeout, setInterval: interval } = window;
window.setTimeout = (callback, ms) => timeout(callback, window.skipsTimeouts ? ms / 50 : ms);
window.setInterval = (callback, ms) => interval(callback, window.skipsTimeouts ? ms / 50 : ms);
"""


@pytest.fixture
def phone(browser):
    with browser.new_context(**PHONE) as context:
        yield context


@pytest.fixture
def publish_study(clips, tmp_path):
    with run_server(host := HOSTS["datapipe"]()):

        def build_and_publish(toml, clips=clips):
            toml = f"{host.study_toml}\nexclude.dropped_frames = 1\n{toml}"
            host.publish_study(study := build_test_study(tmp_path, clips, toml))
            return study, host

        yield build_and_publish


def test_every_task_works_by_touch(phone, publish_study, tmp_path):
    long_text = "Each dot shows where someone or something was.\\n\\n" * 30
    toml = f"""
        consent = "You will watch short clips for about ten minutes. You may stop at any time."
        instructions = ["First page. {long_text}", "Second page. {long_text}"]
        tasks = ["hold", "yes_no", "class", "agent"]
        practice = 1
        catch = 1
        completion_url = "https://example.org/complete"
        questions = [
            {{name = "alive", prompt = "How alive did they seem?", ends = ["Not at all", "Very"]}},
            {{name = "remarks", prompt = "Any remarks?", when = "end", optional = true}},
        ]
    """
    full_size_clips = make_clips(tmp_path / "set", 1, 0.4)  # wider than the viewport
    study, host = publish_study(toml, full_size_clips)
    tab = Tab(phone, study, host.study_url)
    page, slider = tab.page, tab.page.get_by_role("slider")

    def check_screen(text, name):
        tab.wait_for_text(text, name)
        assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 360]
        return tab

    def rate_clip(key):
        check_screen("Hold down", "hold-start")
        with tab.start_clip_holding(key):
            page.locator(".hold-controls").wait_for(state="hidden")

    check_screen("You will watch", "consent").press_button("I agree")
    check_screen("First page", "instructions-1").press_button("Continue")
    check_screen("Second page", "instructions-2").press_button("Continue")
    for notice, name, key in ("some practice", "practice", "Left"), ("is over", "begin", "Right"):
        check_screen(notice, name).press_button("Continue")
        rate_clip(f"Arrow{key}")
        check_screen("interacting?", "yes-no").press_button("Yes")
        check_screen("What were", "class").press_button("A person and")
        check_screen("Which one", "agent").press_button("red")
        check_screen("How alive", "slider")
        assert page.get_by_role("button").is_disabled()
        slider.tap()  # on the midpoint
        check_screen("How alive", "slider-tapped").press_button("Continue")
    rate_clip("ArrowDown")
    tab.press_button(check_screen("please choose", "catch").page.inner_text(".prompt").split()[-1])
    host.session_limit = 0
    check_screen("Any remarks", "text").press_button("Continue")
    check_screen("SESSION_LIMIT_REACHED", "unsent")
    host.session_limit = 1
    check_screen("Finish the study", "thanks")  # with no further input

    trials = analyse_study(study.directory, [host.export_results(tmp_path)]).trials
    expected = {"hold": 0, "yes_no": "yes", "class": "ho", "agent": "red", "alive": 50}
    assert trials.included_answers.set_index("question")["answer"].to_dict() == expected
    assert trials.included_answers["on_screen_keys"].all()
    (upload,) = host.list_uploads()
    assert [r["hold"] for r in upload["records"][:-1]] == [[[0, 1]], [[0, 0]], [[0, 0.5]]]
    assert not tab.errors


@pytest.mark.parametrize("options", ["options = ['near', 'far']", "ends = ['near', 'far']"])
def test_releasing_a_hold_control_over_a_question_gives_no_answer(phone, publish_study, options):
    question = f"{{name = 'distance', prompt = 'How far?', {options}}}"
    study, host = publish_study(f"consent = false\ntasks = 'hold'\nquestions = [{question}]")
    tab = Tab(phone, study, host.study_url)
    with tab.start_clip_holding("ArrowLeft"):
        # A change of keys with two thumbs leaves a pointer that is not primary. The controls are
        # shown again to add it, since the clip is too short for that.
        tab.wait_for_text("How far?").page.evaluate(
            "document.querySelector('.hold-controls').hidden = false"
        )
        first, second = (0, tab.page.locator("#ArrowLeft")), (1, tab.page.locator("#ArrowRight"))
        tab.send_touch("touchStart", first, second)
        tab.send_touch("touchMove", first, (1, tab.page.locator("input, button").first))
    assert tab.page.get_by_text("How far?").is_visible()
    assert tab.page.locator("input:not(.untouched)").count() == 0


def test_repeated_key_answers_once_and_reload_marks_second_viewing(desktop, publish_study):
    study, host = publish_study("consent = false\ntasks = ['yes_no', 'class']")
    tab = Tab(desktop, study, f"{host.study_url}?slot=0", scripts=())
    tab.wait_for_text("interacting?").page.evaluate("""async () => {
        for (const type of ["keydown", "keyup", "keydown", "keyup"]) {
            document.body.dispatchEvent(new KeyboardEvent(type, { key: "1", bubbles: true }));
            await new Promise((resolve) => setTimeout(resolve, 35));
        }
    }""")
    tab.wait_for_text("What were").page.reload()
    tab.press_button("Continue").press_button("Two objects").wait_for_text("interacting?")
    (record,) = tab.read_stored_records()
    assert (record["answers"], record["viewings"]) == ({"yes_no": "yes", "class": "oo"}, 2)


def test_each_failure_to_load_or_play_names_its_cause_and_recovers(phone, publish_study, tmp_path):
    full_size_clips = make_clips(tmp_path / "set", 1, 0.15)  # taller than the landscape viewport
    study, host = publish_study("consent = 'Agreed?'\ntasks = 'hold'", full_size_clips)
    phone.route("**/study.json", lambda route: route.fulfill(status=503))
    tab = Tab(phone, study, host.study_url, (FAST_TIMERS_SCRIPT, FAST_TIMEOUTS_SCRIPT))
    page = tab.wait_for_text("study.json: HTTP 503", "unavailable").page
    assert "JavaScript" not in page.inner_text("body")
    phone.unroute("**/study.json")
    tab.press_button("Try again").wait_for_text("Agreed?")

    stalled_routes = []
    phone.route("**/videos/*", lambda route: stalled_routes.append(route))
    page.evaluate("skipsTimeouts = true")
    tab.press_button("I agree").wait_for_text("no response for 15 s", "download-timeout")
    page.evaluate("skipsTimeouts = false")
    tab.press_button("Try again").wait_for_text("Loading the clips", "loading")
    phone.unroute("**/videos/*")
    tab.wait_for_text("Hold down")

    page.evaluate("""() => {
        skipsTimeouts = true;
        HTMLVideoElement.prototype.play = () => new Promise(() => {});
    }""")
    tab.press_button("Start").wait_for_text("did not advance", "playback-timeout")
    page.evaluate("""() => {
        skipsTimeouts = false;
        HTMLVideoElement.prototype.play = async () => {
            delete HTMLVideoElement.prototype.play;
            throw new DOMException("A gesture is required.", "NotAllowedError");
        };
    }""")
    tab.press_button("Try again").press_button("Start").wait_for_text("Play the clip", "play")
    page.set_viewport_size({"width": 640, "height": 360})
    tab.save_screenshot("play-landscape")
    video, controls = (page.locator(name).bounding_box() for name in ("video", ".hold-controls"))
    assert video["y"] + video["height"] <= controls["y"]
    tab.press_button("Play the clip").wait_for_text("Hold down", "hold-start-landscape")
    assert [record["viewings"] for record in tab.read_stored_records()] == [1]
    assert not tab.errors


def test_browser_without_the_codec_gets_a_notice_before_consent(phone, publish_study):
    study, host = publish_study("consent = 'Agreed?'\ntasks = 'yes_no'")
    tab = Tab(phone, study, host.study_url, ["HTMLMediaElement.prototype.canPlayType = () => '';"])
    tab.wait_for_text("cannot play the clips", "unsupported")
    assert tab.page.evaluate("[localStorage.length, document.querySelector('button')]") == [0, None]


@pytest.mark.parametrize(
    "storage_fault",
    [
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error(); } })",
        "Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError'); }",
    ],
    ids=["denied", "full"],
)
def test_study_continues_when_storage_fails(phone, clips, tmp_path, storage_fault):
    with run_server(host := HOSTS["post"]()):
        toml = f"{host.study_toml}\nconsent = false\ntasks = 'yes_no'"
        host.publish_study(study := build_test_study(tmp_path, clips, toml))
        tab = Tab(phone, study, host.study_url).press_button("No")
        tab.page.wait_for_function("() => Object.keys(localStorage).join().includes('/sent/')")
        tab.page.evaluate(f"() => {{ {storage_fault} }}")
        tab.press_button("Yes").wait_for_text("Thank you")
        saved = json.loads(tab.download_file(tmp_path / "saved.json").read_text())["records"]
    assert [record["answers"].get("yes_no") for record in saved] == ["no", "yes", None]
    assert [record for upload in host.list_uploads() for record in upload["records"]] == saved
