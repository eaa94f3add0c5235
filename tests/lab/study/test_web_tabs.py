"""First answers persist across tabs, reloads and outages. HS_SOAK_SEEDS sets the seed count."""

import json
import os
import random
from collections import Counter

import pytest

from hs_lab.study.analysis import analyse_study

from .support import DESKTOP, HOSTS, PHONE, Tab, build_test_study, run_server

RATINGS = {"ArrowLeft": 1, "ArrowDown": 0.5, "ArrowRight": 0}
STUDY_TOML = """
consent = "Agreed?"
tasks = ["hold", "yes_no"]
exclude.dropped_frames = 1
questions = [
    {name = "digit", prompt = "Digit?", options = ["d1", "d2", "d3", "d4", "d5", "d6", "d7"]},
    {name = "remark", prompt = "Remark?", when = "end"},
]
"""
READ_SCREEN_SCRIPT = """() => {
  const button = [...document.querySelectorAll("button")].find((node) => !node.hidden);
  return button && (document.querySelector(".prompt, .text") ?? button).innerText;
}"""


def get_answers(records):
    """Return ((clip, question), answer) for each answer and each held rating in `records`."""
    answers = [((r.get("clip"), name), a) for r in records for name, a in r["answers"].items()]
    return answers + [((r["clip"], "hold"), r["hold"][0][1]) for r in records if "clip" in r]


class RandomParticipant:
    """Answers at random, and records the first answer to each question from the screen alone."""

    def __init__(self, rng):
        self.rng, self.first_answers, self.counts = rng, {}, Counter()

    def record_answer(self, key, answer):
        self.counts["repeated answers" if key in self.first_answers else "first answers"] += 1
        self.first_answers.setdefault(key, answer)

    def read_screen(self, tab):
        return tab.page.wait_for_function(READ_SCREEN_SCRIPT).json_value()

    def rate_clip(self, tab):
        key, is_interrupted = self.rng.choice(list(RATINGS)), self.rng.random() < 0.2
        tab.page.evaluate(f"window.shownSize = 0; pausesPlayback = {json.dumps(is_interrupted)}")
        with tab.start_clip_holding(key):
            self.read_screen(tab)
        if is_interrupted and tab.page.locator("video").count():
            self.counts["reloads in a clip"] += 1
            tab.page.reload()
        elif tab.page.evaluate("shownSize"):
            self.record_answer((tab.shown_clip, "hold"), RATINGS[key])
        tab.page.evaluate("pausesPlayback = false")

    def respond_to_screen(self, tab, screen):
        if screen.startswith("Hold down"):
            self.rate_clip(tab)
        elif screen == "Were they interacting?":
            self.record_answer((tab.shown_clip, "yes_no"), answer := self.rng.choice(["yes", "no"]))
            tab.press_button(answer)
        elif screen == "Digit?":
            self.record_answer((tab.shown_clip, "digit"), answer := f"d{self.rng.randint(1, 7)}")
            tab.press_button(answer)
        elif screen == "Remark?":
            self.record_answer((None, "remark"), answer := f"remark {self.rng.random()}")
            tab.page.get_by_role("textbox").fill(answer)
            tab.press_button("Continue")
        else:
            tab.press_button("I agree" if screen == "Agreed?" else "Continue")


@pytest.mark.parametrize("seed", range(int(os.environ.get("HS_SOAK_SEEDS", "1"))))
@pytest.mark.parametrize("protocol", HOSTS)
def test_first_answer_persists_with_two_tabs_reloads_and_outages(
    browser, clips, tmp_path, protocol, seed
):
    rng, host = random.Random(f"{protocol}{seed}"), HOSTS[protocol]()
    has_touch = (list(HOSTS).index(protocol) + seed) % 2
    study = build_test_study(tmp_path, clips, f"{host.study_toml}\n{STUDY_TOML}")
    host.publish_study(study)
    participant = RandomParticipant(rng)
    with run_server(host), browser.new_context(**(PHONE if has_touch else DESKTOP)) as context:
        tabs = [Tab(context, study, f"{host.study_url}?PROLIFIC_PID=p1") for _ in range(2)]
        active_tabs = list(tabs)
        while active_tabs:
            tab = rng.choice(active_tabs)
            tab.page.bring_to_front()
            screen = participant.read_screen(tab)
            if rng.random() < 0.3:
                host.state = rng.choice(["up", "down", "drops_replies"])
                participant.counts["outages"] += host.state != "up"
            if screen.startswith(("Thank you", "Please save", "Your answers could not")):
                active_tabs.remove(tab)
            elif rng.random() < 0.15:
                participant.counts["reloads"] += 1
                tab.page.reload()
            else:
                participant.respond_to_screen(tab, screen)
            participant.read_screen(tab)
        host.state = "up"
        files = []
        for index, tab in enumerate(tabs):
            tab.page.bring_to_front()
            tab.wait_for_text("Please save" if protocol == "file" else "Thank you")
            files.append(tab.download_file(tmp_path / f"saved-{index}.json"))
            assert not tab.errors
        stored_records = tabs[0].read_stored_records()

    expected = participant.first_answers
    assert len(expected) == 2 * 3 + 1
    assert dict(get_answers(stored_records)) == expected
    for file in files:
        assert dict(get_answers(json.loads(file.read_text())["records"])) == expected
    if protocol != "file":
        sent_records = [record for upload in host.list_uploads() for record in upload["records"]]
        assert set(get_answers(sent_records)) == set(expected.items())
        files = [host.export_results(tmp_path)]
    trials = analyse_study(study.directory, files).trials
    assert trials.participants[["participant", "excluded"]].to_numpy().tolist() == [["p1", ""]]
    answers = trials.included_answers.set_index(["clip", "question"])["answer"].to_dict()
    assert answers == {key: answer for key, answer in expected.items() if key[0]}
    print("counts", json.dumps(participant.counts | Counter(touch=has_touch)))


def test_older_tab_neither_overwrites_answers_nor_reports_that_none_exist(browser, clips, tmp_path):
    host = HOSTS["file"]()
    host.publish_study(
        study := build_test_study(tmp_path, clips, "consent = 'Agreed?'\ntasks = 'yes_no'")
    )
    with run_server(host), browser.new_context(**PHONE) as context:
        declining, older = (Tab(context, study, host.study_url) for _ in range(2))
        older.press_button("I agree").wait_for_text("interacting?")
        newer = Tab(context, study, host.study_url).wait_for_text("have been kept", "resume")
        newer.press_button("Continue")
        newer.press_button("Yes").press_button("Yes").wait_for_text("Please save", "save")
        older.press_button("No").wait_for_text("Please save")
        declining.press_button("I do not agree").wait_for_text("already begun", "begun")
        records = json.loads(older.download_file(tmp_path / "saved.json").read_text())["records"]
    assert [record["answers"] for record in records] == [{"yes_no": "yes"}, {"yes_no": "yes"}, {}]
    assert [record.get("viewings") for record in records] == [2, 1, None]


def test_session_stored_without_partial_results_or_viewings_resumes(browser, clips, tmp_path):
    host = HOSTS["post"]()
    toml = f"{host.study_toml}\nconsent = 'Agreed?'\ntasks = 'yes_no'\nexclude.dropped_frames = 1"
    host.publish_study(study := build_test_study(tmp_path, clips, toml))
    session, study_id = "0123456789abcdef0123", study.spec["id"]
    metadata = {"study": study_id, "session": session, "participant": "p1", "simulated": False}
    metadata |= {"started": "2026-01-01T10:00:00.000Z", "slot": 0, "set": 1, "turn": 0}
    plan = [{"kind": "trial", "clip": f"clip-000{2 - index}", "index": index} for index in (0, 1)]
    record = plan[0] | {"answers": {"yes_no": "no"}, "seconds": {"yes_no": 1.5}, "played": 0.2}
    record |= {"dropped_frames": 0, "hidden": False, "time": "2026-01-01T10:00:09.000Z"}
    items = {
        f"{study_id}/p1": {"about": metadata, "plan": [*plan, {"kind": "end", "index": 2}]},
        f"{session}/0": record,
        f"{session}/sent": [],
    }
    entries = [{"name": f"heider-simmel/{k}", "value": json.dumps(v)} for k, v in items.items()]
    origin = {"origin": host.study_url.removesuffix("/index.html"), "localStorage": entries}
    state = {"origins": [origin]}
    with run_server(host), browser.new_context(**DESKTOP, storage_state=state) as context:
        tab = Tab(context, study, f"{host.study_url}?participant=p1").wait_for_text(
            "have been kept"
        )
        tab.press_button("Continue").press_button("Yes").wait_for_text("Thank you")
    trials = analyse_study(study.directory, [host.export_results(tmp_path)]).trials
    answers = trials.included_answers
    assert answers[["clip", "answer"]].to_numpy().tolist() == [
        ["clip-0002", "no"],
        ["clip-0001", "yes"],
    ]
    assert answers["viewings"].fillna(0).tolist() == [0, 1]
