"""The pilot server, which serves a study on the loopback interface and saves its responses."""

import json
import logging
import re
import secrets
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

import filelock
import msgspec

from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import write_bytes
from hs_envs.common.input_guard import unregister_file
from hs_lab.study.builder import Study
from hs_lab.study.hosts import JATOS_RESULT_PATH, validate_plain_post_url
from hs_lab.study.responses import Session, merge_uploads, read_uploads, validate_upload

MAX_UPLOAD_SIZE = 5_000_000  # bytes

_ENDPOINTS = {
    "post": ("responses", "application/json"),
    "datapipe": ("api/data/", "application/json"),
    "jatos": (JATOS_RESULT_PATH, "text/plain"),
}
"""For each protocol, the upload's path relative to the page, and its content type."""

# A run's id ends with its link's query in hexadecimal, so that it survives a server restart.
_JATOS_RUN = re.compile(r"/publix/\w+-(?P<query>(?:[0-9a-f]{2})*)(?:/component)?(?P<path>/.*)")


class StudyServer(ThreadingHTTPServer):
    """A local HTTP server that emulates the protocol of the study's host.

    The page makes the same requests as when it is published, but to this server, which saves
    them in the study's `responses` directory.

    Args:
        study: The built study.
        port: The TCP port, or 0 for any free port.

    Attributes:
        responses: The directory in which each session is saved as a JSON file.
    """

    def __init__(self, study: Study, port: int = 0) -> None:
        if study.protocol == "post":
            validate_plain_post_url(study.spec["responses_url"] or "")
        self.study, self.responses = study, study.directory / "responses"
        self.responses.mkdir(exist_ok=True)
        handler = partial(_RequestHandler, directory=study.directory / "site")
        super().__init__(("127.0.0.1", port), handler)

    @property
    def address(self) -> str:
        """The URL of the study's start page."""
        return f"http://127.0.0.1:{self.server_port}/"

    def save_upload(self, upload: Session) -> None:
        """Merge a validated upload into its session's file."""
        file = self.responses / f"{upload['session']}.json"
        with filelock.FileLock(self.responses / ".lock"):
            session = merge_uploads(*read_uploads(file), upload) if file.exists() else upload
            unregister_file(file)  # it is updated in place
            write_bytes(file, json.dumps(session).encode(), overwrite=True)

    def reload_study(self) -> Study:
        """Read the study again, since it may have been rebuilt."""
        self.study = Study.open(self.study.directory)
        return self.study


def _decode_upload(body: bytes, study: Study) -> Session:
    content = json.loads(body)
    if study.protocol == "datapipe":
        fields = msgspec.convert(content, dict[str, str])
        if fields.get("experimentID") != study.spec["datapipe"] or "filename" not in fields:
            raise InputError("A DataPipe request needs this study's experimentID and a filename.")
        (content,) = json.loads(fields.get("data", ""))
    return validate_upload(content)


class _RequestHandler(SimpleHTTPRequestHandler):
    server: StudyServer
    timeout = 30  # seconds
    extensions_map = {".js": "text/javascript"}  # noqa: RUF012  Windows may differ

    def parse_request(self) -> bool:
        """Reject other origins, even under a host name that resolves to this computer."""
        if not super().parse_request():
            return False
        self.jatos_run = _JATOS_RUN.fullmatch(self.path)
        if self.jatos_run:
            self.path = self.jatos_run["path"]
        host = self.headers.get("Host", "")
        is_same_origin = self.headers.get("Origin", f"http://{host}") == f"http://{host}"
        if is_same_origin and re.fullmatch(r"(127\.0\.0\.1|localhost)(:\d+)?", host):
            return True
        self.send_error(HTTPStatus.FORBIDDEN)
        return False

    def do_GET(self) -> None:
        """Serve the site's files, `study.json` with a local upload URL, and JATOS's endpoints."""
        path, _, query = self.path.partition("?")
        match path, self.jatos_run:
            case "/study.json", _:
                study = self.server.reload_study()
                slot = sum(1 for _ in self.server.responses.glob("*.json"))
                upload_path, _ = _ENDPOINTS[study.protocol]
                self._send_json(study.spec | {"responses_url": upload_path, "slot": slot})
            case "/" | "/index.html", None if self.server.reload_study().protocol == "jatos":
                run_id = f"{secrets.token_hex(8)}-{query.encode().hex()}"
                self.send_response(HTTPStatus.SEE_OTHER)
                self.send_header("Location", f"/publix/{run_id}/component/start")
                self.end_headers()
            case "/start", re.Match():
                self.path = "/index.html"
                super().do_GET()
            case "/initData", re.Match() as run:
                query = bytes.fromhex(run["query"]).decode(errors="replace")
                parameters = dict(parse_qsl(query, keep_blank_values=True))
                self._send_json({"urlQueryParameters": parameters})
            case "/end", re.Match():
                self._send_json({})
            case _:
                super().do_GET()

    def do_POST(self) -> None:
        """Validate and save an upload."""
        study, length = self.server.study, self.headers.get("Content-Length", "")
        upload_path, content_type = _ENDPOINTS[study.protocol]
        if self.path != f"/{upload_path}" or self.headers.get_content_type() != content_type:
            return self.send_error(HTTPStatus.NOT_FOUND)
        if not length.isdecimal() or int(length) > MAX_UPLOAD_SIZE:
            return self.send_error(HTTPStatus.CONTENT_TOO_LARGE)
        try:
            self.server.save_upload(_decode_upload(self.rfile.read(int(length)), study))
        except (ValueError, TypeError, RecursionError) as error:
            return self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        except OSError as error:
            logging.getLogger(__name__).warning("A trial could not be saved: %s.", error.strerror)
            return self.send_error(HTTPStatus.INSUFFICIENT_STORAGE)
        return self._send_json({})

    def _send_json(self, content: dict[str, Any]) -> None:
        body = json.dumps(content).encode()
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def end_headers(self) -> None:
        """Add the headers that every response has."""
        self.send_header("Cache-Control", "no-store")  # a rebuild takes effect at once
        self.send_header("Content-Security-Policy", "connect-src 'self'")  # blocks the real host
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since requests contain participants' ids."""
