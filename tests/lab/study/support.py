"""Mock hosts that enforce each protocol, and a driver for a study's tab in Chromium."""

import json
import mimetypes
import os
import threading
import uuid
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from hs_lab import stimuli
from hs_lab.study.builder import build_study

EXPERIMENT_ID = "aB3dE6gH9jK2"
# The rendering cost grows with the viewport. This one is just too wide for the phone layout.
DESKTOP = {"viewport": {"width": 600, "height": 480}}
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
# Identifies the playing clip by its size, since the page does not reveal it.
SPY_SCRIPT = """
const createUrl = URL.createObjectURL, sizes = new Map();
URL.createObjectURL = (blob) => { const url = createUrl(blob); sizes.set(url, blob.size); return url; };
addEventListener("playing", ({ target }) => {
  window.shownSize = sizes.get(target.src);
  if (window.pausesPlayback) target.pause();
}, true);
"""  # noqa: E501
# Shortens the fixation, the delay after a response and the retry interval, but no timeout.
FAST_TIMERS_SCRIPT = """
const { setTimeout: timeout, setInterval: interval } = window;
window.setTimeout = (callback, ms) => timeout(callback, ms <= 1000 ? ms / 20 : ms);
window.setInterval = (callback, ms) => interval(callback, ms === 5000 ? 200 : ms);
"""


def make_clips(directory, count, seconds, **overrides):
    """Save a stimulus set with `count` clips of two agents and `count` of two objects."""
    kinds = {"agents": {"scenario": "leave_block"}, "objects": {"scenario": "collision"}}
    design = {"count": count, "seconds": seconds, "observers": ["kinematics"]}
    stimuli.make(design | overrides | {"factors": {"kind": kinds}}).save(directory)
    return directory


def build_test_study(directory, clips, toml):
    """Build a study of the stimulus set `clips`, with the other settings in `toml`."""
    (directory / "study.toml").write_text(f"stimuli = '{clips}'\n{toml}")
    return build_study(directory / "study.toml", directory / "study")


def read_simulated_sessions(study):
    """Return the sessions in the study's subdirectory `simulated`."""
    lines = (study.directory / "simulated" / "simulated.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


@contextmanager
def run_server(server):
    """Run `server` in a thread, and yield its URL."""
    thread = threading.Thread(target=server.serve_forever, args=[0.02])
    thread.start()
    with server:
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
            thread.join()


class HostRequestHandler(BaseHTTPRequestHandler):
    """Delegates to `Host.create_response`, and simulates outages."""

    def dispatch_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        path, _, query = self.path.partition("?")
        host = self.server
        with host.lock:
            if self.command == "POST" and host.state == "down":
                status, content, headers = 503, b"", {}
            else:
                status, content, headers = host.create_response(self, path, query, body)
        if self.command == "POST" and host.state == "drops_replies":
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_GET = do_POST = do_PUT = do_OPTIONS = dispatch_request  # noqa: N815

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    """Serves `assets` on 127.0.0.1. Uploads go to localhost, which is another origin."""

    study_toml = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HostRequestHandler)
        self.lock, self.state, self.assets, self.stored_files = threading.Lock(), "up", {}, {}
        self.study_url = f"http://127.0.0.1:{self.server_port}/index.html"
        self.upload_origin = f"http://localhost:{self.server_port}"

    def handle_error(self, request, client_address):
        """Ignore errors, since a page reload closes open connections."""

    def publish_study(self, study):
        site = study.directory / "site"
        files = filter(Path.is_file, site.rglob("*"))
        self.assets = {file.relative_to(site).as_posix(): file.read_bytes() for file in files}

    def get_asset(self, name):
        if name not in self.assets:
            return 404, b"", {}
        return 200, self.assets[name], {"Content-Type": mimetypes.guess_type(name)[0]}

    def create_response(self, request, path, query, body):
        cors = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "Content-Type"}
        if request.command == "GET":
            return self.get_asset(path[1:])
        if request.command == "OPTIONS":
            return 204, b"", cors
        is_json = request.headers.get_content_type() == "application/json"
        return *self.store_upload(path, json.loads(body) if is_json else {}), cors

    def export_results(self, directory):
        """Write what a researcher downloads from the host, and return its path."""
        with zipfile.ZipFile(path := directory / "export.zip", "w") as archive:
            for name, text in self.stored_files.items():
                archive.writestr(name, text)
        return path

    def list_uploads(self):
        documents = [
            json.loads(line) for t in self.stored_files.values() for line in t.splitlines()
        ]
        return [document[0] if isinstance(document, list) else document for document in documents]


class PlainHost(Host):
    """Stores the body of each JSON POST as a file."""

    @property
    def study_toml(self):
        return f"responses_url = '{self.upload_origin}/in'"

    def store_upload(self, path, content):
        if path != "/in" or not content:
            return 400, {}
        self.stored_files[f"{len(self.stored_files)}.json"] = json.dumps(content)
        return 200, {}


class DataPipeHost(Host):
    """An experiment with DataPipe's default validation, and a limit on sessions."""

    session_limit = 100

    @property
    def study_toml(self):
        return f"datapipe = '{EXPERIMENT_ID}'\nresponses_url = '{self.upload_origin}/api/data/'"

    def store_upload(self, path, content):
        if path != "/api/data/":
            return 404, {}
        if not all(isinstance(content.get(k), str) for k in ("experimentID", "filename", "data")):
            return 400, {"error": "MISSING_PARAMETER"}
        if content["experimentID"] != EXPERIMENT_ID:
            return 400, {"error": "EXPERIMENT_NOT_FOUND"}
        if len(self.stored_files) >= self.session_limit:
            return 400, {"error": "SESSION_LIMIT_REACHED"}
        data = json.loads(content["data"])
        if not any("trial_type" in row for row in (data if isinstance(data, list) else [data])):
            return 400, {"error": "INVALID_DATA"}
        if content["filename"] in self.stored_files:
            return 400, {"error": "FILE_EXISTS"}
        self.stored_files[content["filename"]] = content["data"]
        return 201, {"message": "Success"}


class JatosHost(Host):
    """Imports a study archive, and starts a run each time that the study's link is opened."""

    study_toml = "jatos = true"

    def publish_study(self, study):
        self.runs, self.study_url = {}, self.study_url.replace("index.html", "base/publix/CODE")
        with zipfile.ZipFile(study.directory / "study.jzip") as archive:
            (name,) = [name for name in archive.namelist() if "/" not in name]
            properties = json.loads(archive.read(name))
            assert (name[-4:], properties["version"]) == (".jas", "3")
            assert "<" not in properties["data"]["title"]
            (self.component,) = properties["data"]["componentList"]
            prefix = properties["data"]["dirName"] + "/"
            assert all(other.startswith(prefix) for other in archive.namelist() if other != name)
            self.assets = {n.removeprefix(prefix): archive.read(n) for n in archive.namelist()}

    def create_response(self, request, path, query, body):
        component_id = self.component["uuid"]
        if path == "/base/publix/CODE":
            run_id = str(uuid.uuid4())
            self.runs[run_id] = {"query": dict(parse_qsl(query, True)), "starts": 0, "ended": False}
            return 303, b"", {"Location": f"/base/publix/{run_id}/{component_id}/start"}
        run_id, _, path = path.removeprefix("/base/publix/").partition("/")
        if (run := self.runs.get(run_id)) is None:
            return 400, b"", {}
        if (request.command, path) == ("GET", "end"):
            run["ended"] = True
            is_ajax = request.headers["X-Requested-With"] == "XMLHttpRequest"
            return (200, b"", {}) if is_ajax else (303, b"", {"Location": "final/endPage.html"})
        if run["ended"] or not path.startswith(f"{component_id}/"):
            return 403, b"Study run is already finished", {}
        match request.command, path.removeprefix(f"{component_id}/"):
            case "GET", "start":
                run["starts"] += 1
                if run["starts"] > 1 and not self.component["reloadable"]:
                    return 403, b"", {}
                return self.get_asset(self.component["htmlFilePath"])
            case "GET", "initData":
                return 200, {"urlQueryParameters": run["query"]}, {}
            case "GET", name:
                return self.get_asset(name)
            case method, "resultData" if request.headers.get_content_type() == "text/plain":
                name = f"study_result_{run_id}/comp-result_{run['starts']}/data.txt"
                self.stored_files[name] = (
                    self.stored_files.get(name, "") if method == "POST" else ""
                ) + body
                return 200, b"", {}
        return 400, b"Result data empty", {}

    def export_results(self, directory):
        path = super().export_results(directory).rename(directory / "results.jrzip")
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("metadata.json", json.dumps({"data": [{"studyResults": []}]}))
        return path


HOSTS = {"file": Host, "post": PlainHost, "datapipe": DataPipeHost, "jatos": JatosHost}


class Tab:
    """One tab of a study. If HS_SCREENS names a directory, screenshots are saved there."""

    def __init__(self, context, study, url, scripts=(FAST_TIMERS_SCRIPT,)):
        self.page, self.errors, self.manifest = context.new_page(), [], study.stimuli.manifest
        self.page.set_default_timeout(20_000)
        for script in SPY_SCRIPT, *scripts:
            self.page.add_init_script(f"{{{script}}}")
        self.page.on("pageerror", self.errors.append)
        videos = list((study.directory / "site" / "videos").iterdir())
        self._clips_by_size = {video.stat().st_size: video.stem for video in videos}
        assert len(self._clips_by_size) == len(videos)
        self.page.goto(url)
        self.has_touch = self.page.evaluate("navigator.maxTouchPoints > 0")
        self._devtools = context.new_cdp_session(self.page) if self.has_touch else None

    @property
    def shown_clip(self):
        return self._clips_by_size[self.page.evaluate("shownSize")]

    def wait_for_text(self, text, screenshot=None):
        self.page.get_by_text(text).filter(visible=True).first.wait_for()
        self.save_screenshot(screenshot)
        return self

    def save_screenshot(self, name):
        if name and "HS_SCREENS" in os.environ:
            self.page.screenshot(path=Path(os.environ["HS_SCREENS"], f"{name}.png"))

    def activate_element(self, locator, **options):
        (locator.tap if self.has_touch else locator.click)(**options)

    def press_button(self, label):
        self.activate_element(self.page.get_by_role("button", name=label))
        return self

    def send_touch(self, event_type, *locators):
        points = []
        for finger, locator in locators:
            box = locator.bounding_box()
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            points.append({"id": finger, "x": x, "y": y})
        self._devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})

    @contextmanager
    def start_clip_holding(self, key):
        """Start the clip with `key` already held, by a second finger on a touch screen."""
        button = self.page.get_by_role("button", name="Start the clip")
        button.wait_for()
        if self.has_touch:
            first, second = (0, self.page.locator(f"#{key}")), (1, button)
            self.send_touch("touchStart", first)
            self.send_touch("touchStart", first, second)
            self.send_touch("touchEnd", second)
            yield
            self.send_touch("touchEnd")
        else:
            self.page.keyboard.down(key)
            button.click()
            yield
            self.page.keyboard.up(key)

    def download_file(self, path):
        with self.page.expect_download() as download:
            self.press_button("Save my answers")
        download.value.save_as(path)
        return path

    def read_stored_records(self):
        items = self.page.evaluate("({ ...localStorage })").items()
        return [json.loads(text) for key, text in items if key.rpartition("/")[2].isdecimal()]
