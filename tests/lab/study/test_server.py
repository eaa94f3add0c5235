"""The pilot server."""

import copy
import http.client
import json
import signal
import subprocess
import sys
import urllib.request
from contextlib import closing

from hs_lab.study.builder import build_study
from hs_lab.study.server import StudyServer

from .support import run_server

JSON_HEADERS = {"Content-Type": "application/json"}


def test_server_saves_only_valid_uploads_and_serves_only_the_site(study, sessions, tmp_path):
    server = StudyServer(build_study(study.directory.parent / "study.toml", tmp_path))

    def get_status(method, path, body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", server.server_port)) as connection:
            connection.request(method, path, body and json.dumps(body), JSON_HEADERS | headers)
            with connection.getresponse() as response:
                return response.status

    session, later_upload = sessions[0], copy.deepcopy(sessions[0])
    later_upload["records"][0] |= {"time": "2000", "answers": {}}
    with run_server(server):
        assert server.server_address[0] == "127.0.0.1"
        assert get_status("GET", "/../key/manifest.csv") == 404
        assert get_status("POST", "/responses", session, Origin="https://example.org") == 403
        assert get_status("POST", "/responses", session | {"session": "../x"}) == 400
        assert not list(server.responses.glob("*.json"))
        for upload in later_upload, session, session:
            assert get_status("POST", "/responses", upload) == 200
    assert [json.loads(file.read_text()) for file in server.responses.glob("*.json")] == [session]


def test_serve_saves_an_upload_that_analyse_reads(study, sessions, hs):
    hs(f"study build {study.directory.parent / 'study.toml'} -o study")
    command = [sys.executable, "-m", "hs_lab", "study", "serve", "study", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        url, body = process.stdout.readline().strip(), json.dumps(sessions[0]).encode()
        request = urllib.request.Request(f"{url}responses", body, JSON_HEADERS)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert " 1 of 1 simulated" in hs("study analyse study -o pilot").err
