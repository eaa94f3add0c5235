"""Support for DataPipe and JATOS, which store responses. `web/hosts.js` sends the requests."""

import json
import re
import uuid
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from hs_envs.common.errors import InputError

DATAPIPE_URL = "https://pipe.jspsych.org/api/data/"
JATOS_RESULT_PATH = "resultData"  # relative to the page, /publix/RUN/COMPONENT/start
JATOS_ARCHIVE = "study.jzip"

_JATOS_DOMAINS = (".jatos.org", ".mindprobe.eu")
_JATOS_LINK_TYPES = (
    "Jatos", "PersonalSingle", "PersonalMultiple", "GeneralSingle", "GeneralMultiple",
)  # fmt: skip
_JATOS_MAX_TITLE_LENGTH = 255


def is_datapipe_url(url: str) -> bool:
    """Return whether `url` is on the public DataPipe server."""
    return urlsplit(url).hostname == urlsplit(DATAPIPE_URL).hostname


def validate_plain_post_url(url: str) -> None:
    """Check that `url` does not belong to a host that rejects a plain JSON POST.

    Raises:
        InputError: If the host is DataPipe or JATOS. The message names the key to set.
    """
    if is_datapipe_url(url):
        raise InputError(
            f"responses_url {url!r} points at DataPipe, which needs an experiment ID; replace it"
            ' with datapipe = "EXPERIMENT_ID".'
        )
    parts = urlsplit(url)
    has_jatos_path = {"publix", JATOS_RESULT_PATH} & set(parts.path.split("/"))
    if has_jatos_path or f".{parts.hostname}".endswith(_JATOS_DOMAINS):
        raise InputError(
            f"responses_url {url!r} points at JATOS, which stores responses only for studies that"
            f" it serves; replace it with jatos = true, and import {JATOS_ARCHIVE}."
        )


def write_jatos_archive(site_directory: Path, path: Path, study_id: str, title: str) -> None:
    """Write a JATOS study archive with one component, which shows the site.

    Args:
        site_directory: The public files, which become the study's assets.
        path: The archive to write.
        study_id: With `title`, it determines the UUIDs, so that importing a rebuilt study updates
            the earlier import and keeps its links.
        title: The study's title.
    """

    def create_uuid(role: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"heider-simmel:{study_id}:{title}:{role}"))

    assets_name = f"heider_simmel_{study_id}"
    component = {"title": "Study", "htmlFilePath": "index.html", "reloadable": True, "active": True}
    batch = {"title": "Default", "active": True, "allowedWorkerTypes": _JATOS_LINK_TYPES}
    properties = {
        "uuid": create_uuid("study"),
        # JATOS rejects a title that is blank or contains markup.
        "title": re.sub("[<>]", "", title).strip()[:_JATOS_MAX_TITLE_LENGTH] or study_id,
        "dirName": assets_name,
        "groupStudy": False,
        "linearStudy": False,
        "componentList": [{"uuid": create_uuid("component"), **component}],
        "batchList": [{"uuid": create_uuid("batch"), **batch}],
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{assets_name}.jas", json.dumps({"version": "3", "data": properties}))
        for file in [site_directory, *sorted(site_directory.rglob("*"))]:
            archive.write(file, assets_name / file.relative_to(site_directory))
