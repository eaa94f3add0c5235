"""The manifest of the files that `hs` wrote in an output directory."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from hs_envs.common.filesystem import OUTPUT_MANIFEST, open_versioned_json, write_bytes
from hs_envs.common.input_guard import unregister_file

FORMAT_VERSION = 1

type FileStatus = Literal["absent", "unchanged", "edited", "unrecorded"]
"""`"unrecorded"` means that the path has no record, or is not a regular file."""


class FileRecord(NamedTuple):
    """The manifest entry of one file.

    Attributes:
        producer: Identifies the runs that supersede each other's files.
        digests: SHA-256 of the content. There are two while the file is being replaced, and none
            if it was written without a manifest.
    """

    producer: str
    digests: tuple[str, ...]

    @classmethod
    def from_file(cls, path: Path, producer: str) -> FileRecord:
        """Return the record of the file at `path`."""
        return cls(producer, (_compute_digest(path),))


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_status(path: Path, record: FileRecord | None) -> FileStatus:
    """Compare the file at `path` with its `record`."""
    if not path.exists(follow_symlinks=False):
        return "absent"
    if record is None or path.is_symlink() or not path.is_file():
        return "unrecorded"
    if not record.digests:  # edits are undetectable, so every text file is assumed to be edited
        return "unchanged" if path.suffix in _BINARY_SUFFIXES else "edited"
    return "unchanged" if _compute_digest(path) in record.digests else "edited"


def read_manifest(directory: Path, names: Collection[str], producer: str) -> dict[str, FileRecord]:
    """Return the records of `directory`, keyed by relative POSIX path.

    Args:
        directory: The output directory.
        names: The relative paths that are about to be written.
        producer: Assigned to the files of an earlier result that has no manifest.
    """
    records = {}
    if (path := directory / OUTPUT_MANIFEST).is_file():
        with open_versioned_json(path, FORMAT_VERSION) as manifest:
            for name, entry in manifest["files"].items():
                if not Path(name).anchor and ".." not in Path(name).parts:
                    records[name] = FileRecord(entry["producer"], tuple(entry["sha256"]))
        unregister_file(path)
    for marker in _FILES_BY_MARKER.keys() & names - records.keys():
        for name in _list_unrecorded_files(directory, marker):
            records.setdefault(name, FileRecord(producer, ()))
    return records


def write_manifest(directory: Path, records: Mapping[str, FileRecord]) -> None:
    """Replace the manifest of `directory` with `records`, keyed by relative POSIX path."""
    files = {
        name: {"producer": record.producer, "sha256": record.digests}
        for name, record in sorted(records.items())
    }
    content = json.dumps({"format_version": FORMAT_VERSION, "files": files})
    write_bytes(directory / OUTPUT_MANIFEST, content.encode(), overwrite=True)


# The files of output directories that have no manifest, keyed by a marker file that identifies
# the command. These lists describe a released format, so they must not track the current output.
_BINARY_SUFFIXES = (".mp4", ".png", ".parquet", ".safetensors")
_STIMULUS_SET_FILES = "manifest.csv entities.csv frames.parquet clips.parquet set.json"
_SITE_FILES = (
    "index.html study.json holding.js plan.js questions.js saving.js screens.js study.js style.css"
    " videos.js vendor/LICENSE.txt vendor/jspsych.js"
)
_FILES_BY_MARKER = {
    "set.json": _STIMULUS_SET_FILES.split(),
    "key/study.json": [
        *(f"key/{name}" for name in _STIMULUS_SET_FILES.split()),
        *(f"site/{name}" for name in _SITE_FILES.split()),
    ],
    "results.json": [
        "report.html", "clips.parquet", "physics.safetensors", "space.safetensors", "space.csv",
        "shares.csv", "agents/curves.csv",
    ],
    "suite.json": [
        "report.html", "clips.parquet", "participants.csv", "answers.csv", "clips.csv",
        "conditions.csv", "reliability.csv", "tests.csv", "fits.csv", "frames.csv", "ratings.csv",
    ],
    "exploitability.json": ["attacks.csv"],
    "simulated.jsonl": [],
    "results.csv": ["answers.csv", "report.html"],
    "cross_play.csv": ["cross_play.png"],
}  # fmt: skip
# For a result with videos: the table that lists its clips, and the videos' directory.
_VIDEOS_BY_MARKER = {
    "set.json": ("entities.csv", "videos"),
    "key/study.json": ("key/entities.csv", "site/videos"),
}
_AGENTS_BY_MARKER = {
    "results.json": r"agents/(leaver|blocker|object-blocker)(-\d+)?\.safetensors",
    "exploitability.json": r"best-[\w-]+\.safetensors",
}
_HEADERS_BY_MARKER = {"results.csv": b"suite,task,", "cross_play.csv": b",low,high,episodes\n"}


def _list_unrecorded_files(directory: Path, marker: str) -> list[str]:
    """Return the files of the result that `marker` identifies, or none if `hs` did not write it."""
    signature = _HEADERS_BY_MARKER.get(marker, b'"format_version": 1')
    if signature not in _read_if_present(directory / marker):
        return []
    names = [marker, *_FILES_BY_MARKER[marker]]
    if marker in _VIDEOS_BY_MARKER:
        table, video_directory = _VIDEOS_BY_MARKER[marker]
        clips = re.findall(rb"(?m)^\W*(clip-\d+)\b", _read_if_present(directory / table))
        names += [f"{video_directory}/{clip.decode()}.mp4" for clip in clips]
    if marker in _AGENTS_BY_MARKER:
        models = (p.relative_to(directory).as_posix() for p in directory.rglob("*.safetensors"))
        names += filter(re.compile(_AGENTS_BY_MARKER[marker]).fullmatch, models)
    return names


def _read_if_present(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
