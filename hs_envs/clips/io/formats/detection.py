"""Detection of a file's format. Anything without evidence of another format is a table."""

import re
from pathlib import Path

from hs_envs.clips.io.formats import registry
from hs_envs.clips.io.formats.charades import is_charades, list_charades_files
from hs_envs.clips.io.formats.deeplabcut import is_deeplabcut
from hs_envs.clips.io.formats.eth_ucy import is_eth_ucy
from hs_envs.clips.io.formats.mot import is_mot
from hs_envs.clips.io.formats.parquet import is_saved_clips
from hs_envs.clips.io.formats.shards import is_sharded_dataset
from hs_envs.clips.io.formats.sleap_csv import is_sleap_csv
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.completion import ENTITY_NOUNS
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import require_bounded_file, require_file

_HEAD_BYTES = 100_000
_TRACK_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".h5")


def detect_format(path: Path, options: ReadOptions) -> registry.Format:
    """Return the format of a file or a directory.

    Raises:
        InputError: If the file is too large, or its format does not accept one of `options`.
    """
    if path.is_dir():
        file_format = _detect_directory_format(path)
    else:
        file_format = _detect_file_format(path, has_columns=bool(options.columns))
    for name in registry.TABLE_OPTIONS + registry.POSE_OPTIONS:
        if getattr(options, name) not in (None, {}, "") and name not in file_format.options:
            raise InputError(
                f"{name} (--{name.replace('_', '-')}) does not apply to {path}, whose format is"
                f" {file_format.name}."
            )
    return file_format


def _detect_file_format(path: Path, has_columns: bool) -> registry.Format:
    head = _read_head(path)
    if head.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return registry.SAVED_CLIPS if is_saved_clips(path) else registry.PARQUET
    require_bounded_file(path)  # Parquet is limited by its row count instead
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return registry.EXCEL
    if head.startswith(b"\x89HDF"):
        return registry.SLEAP_HDF5
    if re.match(rb'\s*\{\s*"(scene|track)"', head):
        return registry.TRAJNET
    # Keywords and numbers are ASCII, and `head` may end inside a character of any encoding.
    text = head.replace(b"\0", b"").decode("ascii", "ignore")
    if is_deeplabcut(text):
        return registry.DEEPLABCUT
    if has_columns:  # the remaining formats are also tables
        return registry.DELIMITED
    if is_sleap_csv(text):
        return registry.SLEAP_CSV
    if is_eth_ucy(path, head):
        return registry.ETH_UCY
    if is_charades(head):
        return registry.CHARADES
    if path.stat().st_size > _HEAD_BYTES:
        text = "".join(text.splitlines(keepends=True)[:-1])  # the last line is incomplete
    return registry.MOT if is_mot(path, text) else registry.DELIMITED


def _read_head(path: Path) -> bytes:
    with require_file(path).open("rb") as file:
        return file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")


def _detect_directory_format(directory: Path) -> registry.Format:
    if is_sharded_dataset(directory):
        return registry.SHARDS
    if (directory / "obsmat.txt").is_file():
        return registry.ETH_UCY
    if any(is_charades(_read_head(file)) for file in list_charades_files(directory)):
        return registry.CHARADES
    # Names such as trial_fish0 and trial_fish1, which differ only in an individual's number.
    pattern = rf"(?i)((?:.*[^a-z])?(?:id|{ENTITY_NOUNS}))[ _-]*\d+"
    matches = [re.fullmatch(pattern, file.stem) for file in list_track_files(directory)]
    if len({match and match[1] for match in matches}) == 1 and matches[0]:
        return registry.INDIVIDUAL_FILES
    raise InputError(
        f"{directory} is a directory in no known format; name its files, with one_clip"
        " (--one-clip) if each holds one individual of the same recording."
    )


def list_track_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that can hold tracks, in natural sort order."""
    files = (
        file
        for file in directory.iterdir()
        if file.suffix.lower() in _TRACK_SUFFIXES and file.name[0] not in ".~" and file.is_file()
    )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), file.name))
