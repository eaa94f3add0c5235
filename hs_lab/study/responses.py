"""Reads, validates and deduplicates the responses that the page uploads or saves."""

import io
import json
import logging
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import starmap
from operator import itemgetter
from pathlib import Path, PurePath
from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import MAX_FILE_BYTES, check_version, read_text, require_file
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import as_tuple
from hs_lab.study.builder import Study

FORMAT_VERSION = 1
_TEXT_SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt")
_ARCHIVE_SUFFIXES = (".zip", ".jrzip")
_MAX_ARCHIVE_DEPTH = 3  # a download of DataPipe's storage may contain DataPipe's own archives
_HOST_METADATA_FILES = (
    "metadata.json",  # JATOS
    "dataset_description.json",  # DataPipe
    "manifest.txt",  # Dataverse, where DataPipe may store files
)
_WHITESPACE = re.compile(r"\s*")

type Session = dict[str, Any]
"""An upload, or a session's merged uploads. It may have more fields than `_UploadSchema`."""


class _RecordSchema(Struct):
    index: int
    kind: str
    time: str
    answers: dict[str, Any]
    seconds: dict[str, Annotated[float, Meta(ge=-1e300, le=1e300)]]  # finite
    viewings: Annotated[int, Meta(ge=0, lt=1_000_000)] = 1
    on_screen_keys: bool = False


class _PlaybackSchema(Struct):
    """The additional fields of every record whose `kind` is not `"end"`."""

    clip: str
    dropped_frames: int
    played: float
    hidden: bool


class _UploadSchema(Struct):
    study: str
    session: Annotated[str, Meta(pattern=r"^[0-9a-f]{20}\Z")]
    participant: str
    started: str
    set: int
    simulated: bool
    records: list[_RecordSchema]


def validate_upload(upload: Any) -> Session:
    """Return `upload`, or raise `InputError` if it does not have the responses format."""
    if not isinstance(upload, dict) or not {"format_version", "session", "records"} <= set(upload):
        raise InputError("This is not a responses file with format_version, session and records.")
    check_version("The responses file", upload["format_version"], FORMAT_VERSION)
    try:
        convert(upload, _UploadSchema)
        convert([row for row in upload["records"] if row["kind"] != "end"], list[_PlaybackSchema])
    except ValueError as error:
        raise InputError(f"The responses file is corrupt: {error}.") from None
    return upload


def merge_uploads(*uploads: Session) -> Session:
    """Merge one session's uploads. Of two records with one index, the earlier `time` is kept."""
    records = (record for upload in uploads for record in upload["records"])
    earliest = {item["index"]: item for item in sorted(records, key=itemgetter("time"))[::-1]}
    return uploads[0] | {"records": [earliest[index] for index in sorted(earliest)]}


def read_sessions(study: Study, sources: Iterable[PathLike]) -> list[Session]:
    """Read files, directories and archives, and return `study`'s sessions sorted by start time."""
    uploads: dict[str, list[Session]] = {}
    other_ids = set()
    for file in _list_files(sources):
        with add_error_context(file):
            for upload in read_uploads(file):
                if upload["study"] == study.spec["id"]:
                    uploads.setdefault(upload["session"], []).append(upload)
                else:
                    other_ids.add(upload["session"])
    reason = "belong to a study with other clips or questions"
    if not uploads:
        raise InputError(f"All responses {reason}." if other_ids else "There are no responses.")
    if other_ids:
        logging.getLogger(__name__).warning("Skipped sessions that %s: %d.", reason, len(other_ids))
    return sorted(starmap(merge_uploads, uploads.values()), key=itemgetter("started", "session"))


def _has_responses_name(path: PurePath) -> bool:
    """Return whether an entry of a directory or an archive is expected to contain responses."""
    name = path.name.lower()
    return (
        name.endswith(_TEXT_SUFFIXES + _ARCHIVE_SUFFIXES)
        and not name.startswith(".")
        and name not in _HOST_METADATA_FILES
    )


def _list_files(sources: Iterable[PathLike]) -> Iterator[Path]:
    for path in map(Path, sources):
        if path.is_dir():
            yield from filter(Path.is_file, filter(_has_responses_name, sorted(path.rglob("*"))))
        else:
            yield path


def read_uploads(file: Path) -> Iterator[Session]:
    """Yield the validated uploads in a text file or a ZIP archive of such files."""
    if file.suffix.lower() not in _ARCHIVE_SUFFIXES:
        yield from _parse_uploads(read_text(file))
        return
    unpacked_size = 0

    def read_archive(source: Path | io.BytesIO, depth: int) -> Iterator[Session]:
        nonlocal unpacked_size
        with zipfile.ZipFile(source) as archive:
            members = [m for m in archive.infolist() if _has_responses_name(PurePath(m.filename))]
            unpacked_size += sum(member.file_size for member in members)
            if unpacked_size > MAX_FILE_BYTES or depth > _MAX_ARCHIVE_DEPTH:
                raise InputError(
                    f"The archive has over {MAX_FILE_BYTES:,} bytes or over {_MAX_ARCHIVE_DEPTH}"
                    " levels of archives; unpack it, and pass the directory."
                )
            for member in members:
                with add_error_context(member.filename):
                    content = archive.read(member)
                    if member.filename.lower().endswith(_ARCHIVE_SUFFIXES):
                        yield from read_archive(io.BytesIO(content), depth + 1)
                    else:
                        yield from _parse_uploads(content.decode("utf-8-sig"))

    try:
        yield from read_archive(require_file(file), 1)
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError:
        raise InputError("The archive is corrupt or encrypted, or its text is not UTF-8.") from None


def _parse_uploads(text: str) -> Iterator[Session]:
    """Parse one upload, a list of them, or several concatenated JSON documents."""
    text, index, decoder = text.strip(), 0, json.JSONDecoder()
    while index < len(text):
        try:
            document, index = decoder.raw_decode(text, index)
        except ValueError, RecursionError:
            line_number = text.count("\n", 0, index) + 1
            raise InputError(f"The JSON at line {line_number} is truncated or invalid.") from None
        yield from map(validate_upload, as_tuple(document))
        index = _WHITESPACE.match(text, index).end()  # type: ignore[union-attr]
