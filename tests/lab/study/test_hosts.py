"""The DataPipe, JATOS and plain POST protocols: configuration, requests and exports."""

import json
import zipfile
from pathlib import Path

import pytest

from hs_lab.study.analysis import analyse_study
from hs_lab.study.server import StudyServer

from .support import HOSTS, Tab, build_test_study, run_server

STUDY_TOML = "title = '<b>Dots'\nconsent = false\ntasks = 'yes_no'\nexclude.dropped_frames = 1"


def complete_study(context, study, url):
    """Return the origins of all requests, and the method, type and structure of each upload."""
    origins, uploads = set(), set()

    def record_request(request):
        if request.url.startswith("http"):
            origins.add(request.url.split("/")[2])
        if request.post_data:
            field_names = tuple(json.loads(request.post_data))
            uploads.add((request.method, request.headers["content-type"], field_names))

    context.on("request", record_request)
    tab = Tab(context, study, f"{url}?PROLIFIC_PID=p%C3%A91&SESSION_ID=s1&slot=3")
    tab.press_button("Yes").press_button("No").wait_for_text("Thank you")
    assert not tab.errors
    tab.page.close()
    context.remove_listener("request", record_request)
    return origins, uploads


@pytest.mark.parametrize("protocol", ["post", "datapipe", "jatos"])
def test_host_and_pilot_receive_the_same_requests(desktop, clips, tmp_path, protocol):
    host = HOSTS[protocol]()
    study = build_test_study(tmp_path, clips, f"{host.study_toml}\n{STUDY_TOML}")
    host.publish_study(study)
    with run_server(host), run_server(StudyServer(study)) as pilot_url:
        pilot_origins, pilot_uploads = complete_study(desktop, study, pilot_url)
        assert (pilot_origins, host.stored_files) == ({pilot_url.split("/")[2]}, {})
        _, published_uploads = complete_study(desktop, study, host.study_url)
    assert pilot_uploads == published_uploads
    for sources in [], [host.export_results(tmp_path)]:
        trials = analyse_study(study.directory, sources).trials
        assert trials.included_answers["answer"].tolist() == ["yes", "no"]
        metadata = trials.participants[["participant", "prolific_session", "slot"]]
        assert metadata.to_numpy().tolist() == [["pé1", "s1", 3]]
    if protocol == "datapipe":
        assert len(host.stored_files) == 1
    if protocol == "jatos":
        assert [run["ended"] for run in host.runs.values()] == [True]


def test_only_a_new_jatos_run_without_id_is_a_new_participant(desktop, clips, tmp_path):
    host = HOSTS["jatos"]()
    study = build_test_study(tmp_path, clips, f"{host.study_toml}\n{STUDY_TOML}")
    host.publish_study(study)
    with run_server(host):
        older_tab = Tab(desktop, study, host.study_url).wait_for_text("interacting?")
        newer_tab = Tab(desktop, study, host.study_url).press_button("Continue")
        newer_tab.press_button("Yes").press_button("Yes").wait_for_text("Thank you")
        older_tab.page.wait_for_function("""() => Object.entries(localStorage).filter(
            ([key, value]) => key.includes("/sent/") && JSON.parse(value).length === 3
        ).length === 2""")
        older_tab.page.reload()  # its run has every record, but must not have ended
        older_tab.wait_for_text("Thank you")
        Tab(desktop, study, host.study_url).press_button("No").press_button("No").wait_for_text(
            "Thank"
        )
    assert [run["ended"] for run in host.runs.values()] == [True] * 3
    trials = analyse_study(study.directory, [host.export_results(tmp_path)]).trials
    answers = trials.included_answers
    assert answers.groupby("participant")["answer"].sum().sort_values().tolist() == [
        "nono",
        "yesyes",
    ]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("responses_url = 'https://pipe.jspsych.org/api/data/'", 'datapipe = "EXPERIMENT_ID"'),
        ("responses_url = 'https://PIPE.jspsych.org/api/data'", 'datapipe = "EXPERIMENT_ID"'),
        ("responses_url = 'https://lab.example/publix/a/b/resultData'", "jatos = true"),
        ("responses_url = 'https://jatos.mindprobe.eu'", "jatos = true"),
        ("responses_url = './resultData'", "jatos = true"),
        ("jatos = true\ndatapipe = 'abc'", "remove responses_url and datapipe"),
        ("jatos = 'https://lab.example'", "jatos"),
        ("datapipe = true", "experiment ID"),
        ("datapipe = 'https://pipe.jspsych.org/admin/abc'", "experiment ID"),
    ],
)
def test_build_rejects_host_that_cannot_store_responses(clips, hs, toml, message):
    Path("study.toml").write_text(f"stimuli = '{clips}'\n{STUDY_TOML}\n{toml}")
    assert message in hs("study build study.toml -o out", fails=True).err


def test_rebuild_keeps_jatos_uuids_and_removes_a_stale_archive(clips, hs):
    def rebuild_study(toml):
        Path("study.toml").write_text(f"stimuli = '{clips}'\n{STUDY_TOML}\n{toml}")
        return Path(hs("study build study.toml -o out --force").out.strip())

    def read_properties(path):
        with zipfile.ZipFile(path) as archive:
            assert not any("key" in Path(name).parts for name in archive.namelist())
            return archive.read(archive.namelist()[0])

    properties = read_properties(rebuild_study("jatos = true"))
    assert read_properties(rebuild_study("jatos = true\ninstructions = 'Watch.'")) == properties
    site = rebuild_study("datapipe = 'abc'\nresponses_url = 'https://pipe.jspsych.org'")
    assert not Path("out/study.jzip").exists()
    assert "connect-src 'self' https://pipe.jspsych.org;" in (site / "index.html").read_text()
    spec = json.loads((site / "study.json").read_text())
    assert spec["responses_url"] == "https://pipe.jspsych.org/api/data/"
