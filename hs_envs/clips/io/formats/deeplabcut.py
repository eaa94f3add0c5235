"""DeepLabCut's CSV, whose header rows are scorer, individuals (optional), bodyparts and coords."""

import csv
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.poses.keypoints import DEFAULT_ANIMAL, allocate_animals, build_frame_table
from hs_envs.clips.io.poses.reduction import reduce_keypoints
from hs_envs.clips.io.tables.columns import is_text, parse_numbers
from hs_envs.common.csv_io import decode_text, drop_blank_rows, parse_rows
from hs_envs.common.errors import InputError

_DEFAULT_MIN_CONFIDENCE = 0.6  # DeepLabCut's default pcutoff
_IMAGE_PATH = r"^(?P<directory>.*?)[^/\\]*?(?P<frame>\d+)\.[A-Za-z]\w*$"


def is_deeplabcut(head: str) -> bool:
    """Return whether the start of a file has DeepLabCut's header rows."""
    has_rows = _find_row(head, "bodyparts") and _find_row(head, r"coords(?=\W+x\W+y\b)")
    # With many animals, the first row alone is longer than `head`.
    return bool(has_rows or re.match(r"\W*scorer\W+DLC[^\r\n]*\Z", head))


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read predictions or labels, in 2D or 3D, of one animal or several, as the standard table."""
    text = decode_text(path.read_bytes())
    if not (coords_row := _find_row(text, "coords")):
        raise InputError("It has no header row coords; it may be truncated.")
    header, body = text[: coords_row.start()], text[coords_row.end() :]
    axes = [axis.lower() for axis in _split_row(coords_row)]
    parts = _split_row(_find_row(header, "bodyparts"))
    animals = _split_row(_find_row(header, "individuals")) or [DEFAULT_ANIMAL] * len(parts)
    if not len(parts) == len(animals) == len(axes) or "x" not in axes:
        raise InputError("Its header rows individuals, bodyparts and coords differ in length.")
    index_count = axes.index("x")  # the leading columns hold a frame number or an image's path
    is_numeric = [not 0 < index < index_count for index in range(len(axes))]
    table = drop_blank_rows(parse_rows(body.encode(), coords_row["separator"], is_numeric))

    fields = ["x", "y", *(["z"] if "z" in axes else []), "likelihood"]
    # DeepLabCut lists points that belong to no animal, such as a cage's corners, under `single`.
    columns = [
        (index, animal, part, axis)
        for index, (animal, part, axis) in enumerate(zip(animals, parts, axes, strict=True))
        if animal != "single" and axis in fields
    ]
    if len({column[1:] for column in columns}) < len(columns):
        raise InputError("It repeats a body part; several animals need the row individuals.")
    if not all(animal and part for _, animal, part, _ in columns):
        raise InputError("Its header row individuals or bodyparts has an empty cell.")
    animal_names = list(dict.fromkeys(animal for _, animal, _, _ in columns))
    part_names = list(dict.fromkeys(part for _, _, part, _ in columns))
    frames = _parse_index(table.columns[:index_count])
    keypoints, values = allocate_animals(frames, animal_names, part_names, len(fields) - 1)
    for index, animal, part, axis in columns:
        numbers = parse_numbers(f"{part} {axis}", table[index])
        values[animal_names.index(animal), :, part_names.index(part), fields.index(axis)] = numbers
    return reduce_keypoints(keypoints, options, _DEFAULT_MIN_CONFIDENCE)


def _find_row(text: str, label: str) -> re.Match[str] | None:
    """Return the first line whose first non-empty cell matches the regular expression `label`."""
    return re.search(
        rf'(?i)(?<![^\r\n])[ "]*{label}"?(?: *(?=[,;\t|]))?(?P<separator>[,;\t| ])[^\r\n]*', text
    )


def _split_row(row: re.Match[str] | None) -> list[str]:
    if row is None:
        return []
    cells = next(csv.reader([row[0].strip(" ")], delimiter=row["separator"], skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _parse_index(columns: list[pa.ChunkedArray]) -> pd.DataFrame:
    """Return `build_frame_table` of frame numbers or of image paths.

    A path such as `labeled-data/VIDEO/img0012.png` may be in one column or in three.
    """
    frames, videos = columns[-1], None
    if is_text(frames):
        paths = pc.binary_join_element_wise(*(c.cast(pa.string()) for c in columns), "/")
        if not (matches := pc.extract_regex(paths, _IMAGE_PATH)).null_count:
            frames, videos = (pc.struct_field(matches, key) for key in ("frame", "directory"))
    return build_frame_table(parse_numbers("frame", frames), videos)
