"""MOT Challenge's bounding boxes: rows of frame, id, left, top, width, height, confidence, ..."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common.csv_io import CsvText, drop_blank_rows
from hs_envs.common.errors import InputError

_COLUMNS = ("frame", "id", "left", "top", "width", "height", "confidence", "x", "y", "z")
_CORNER, _SIZE = ["left", "top"], ["width", "height"]
_NUMBER = r"-?\d+([.,]\d+)?([eE][-+]?\d+)?"


def is_mot(path: Path, head: str) -> bool:
    """Return whether `head`, a file's first lines, has MOT's columns and boxes that form tracks."""
    try:
        parsed = _parse_boxes(head.encode())
    except InputError:
        return True  # so that `read_table` names the malformed row or cell
    if parsed is None:
        return False
    boxes, title = parsed[0].dropna(), parsed[1]
    if (boxes[["frame", "id"]] % 1).any(axis=None) or (boxes[_SIZE] < 0).any(axis=None):
        return False
    if "confidence" in boxes:
        is_unused = (boxes.iloc[:, 6:].iloc[:, -2:] == -1).all(axis=None)
        has_columns = bool(is_unused or boxes["confidence"].between(-1, 1).all())
    else:  # six numeric columns do not identify the format
        has_columns = bool(re.search(r"(?i)box|mot(?![a-z])|\bgt\b", f"{title} {path.stem}"))
    return has_columns and _has_box_tracks(_drop_ignored(boxes[boxes["id"] != -1]))


def read_table(path: Path, options: ReadOptions) -> pa.Table:
    """Read the boxes' centres and sizes as the standard table."""
    if (parsed := _parse_boxes(path.read_bytes())) is None:
        raise InputError("It has no rows of MOT's boxes.")
    boxes = parsed[0].iloc[:, :7]
    if (is_incomplete := boxes.isna().any(axis=1).to_numpy()).any():
        raise InputError(f"Its row {is_incomplete.argmax() + 1} has an empty cell.")
    if (boxes[_SIZE] < 0).any(axis=None) or (boxes["id"] % 1).any():
        raise InputError("It has no header, and its numbers are not MOT's boxes.")
    boxes = _drop_ignored(boxes)
    if (boxes["id"] == -1).any():
        raise InputError("It holds detections, whose id is −1, and not tracks.")
    x, y = (boxes[_CORNER].to_numpy() + boxes[_SIZE].to_numpy() / 2).T
    entities = [f"{number:.15g}" for number in boxes["id"]]
    # The radius is that of a disc with the area of the box's inscribed ellipse.
    radii = np.sqrt(boxes["width"] * boxes["height"]).replace(0, np.nan).to_numpy() / 2
    return pa.table({"frame": boxes["frame"], "entity": entities, "x": x, "y": y, "radius": radii})


def get_sequence_name(path: Path) -> str:
    """Return SEQUENCE for ground truth in SEQUENCE/gt/gt.txt or SEQUENCE/gt.txt, else the stem."""
    names = [path.stem, *(parent.name for parent in path.absolute().parents)]
    return next(name for name in names if name != "gt") or "gt"


def _is_box(cells: list[str]) -> bool:
    values = filter(None, map(str.strip, cells))
    return len(cells) >= 6 and all(cells[:6]) and all(re.fullmatch(_NUMBER, v) for v in values)


def _parse_boxes(content: bytes) -> tuple[pd.DataFrame, str] | None:
    """Return the rows of a headerless file of 6 to 10 numbers a row, and the title above them."""
    text = CsvText(content)
    if (line := text.find_line(_is_box)) is None:
        return None
    index, separator, cells = line
    lines = (text.split_line(i, separator) for i in range(index + 1))
    *title_widths, width = (len([*filter(str.strip, line)]) for line in lines)
    if not 6 <= width <= len(_COLUMNS) or max(title_widths, default=0) > 2:
        return None
    table = drop_blank_rows(text.read_rows(index, separator, [True] * len(cells)))
    boxes = {_COLUMNS[i]: parse_numbers(str(i + 1), table[i]) for i in range(width)}
    return pd.DataFrame(boxes), b"".join(text.lines[:index]).decode()


def _drop_ignored(boxes: pd.DataFrame) -> pd.DataFrame:
    """Drop the boxes that ground truth marks with a confidence of 0."""
    has_confidences = "confidence" in boxes and boxes["confidence"].any()
    return boxes[boxes["confidence"] != 0] if has_confidences else boxes


def _has_box_tracks(boxes: pd.DataFrame) -> bool:
    """Return whether frame and id are not swapped, and the sizes are not a second corner."""

    def compute_median_displacement(track: str, frame: str) -> float:
        """Return the median distance between a track's consecutive boxes."""
        deltas = boxes.iloc[boxes[frame].argsort()].groupby(track)[_CORNER].diff().dropna()
        return float(((deltas["left"] ** 2 + deltas["top"] ** 2) ** 0.5).median())

    displacement, sizes = compute_median_displacement("id", "frame"), boxes[_SIZE]
    if (
        displacement > compute_median_displacement("frame", "id")
        or displacement > 2 * sizes.max(axis=1).median()
    ):
        return False
    # With corners, right − left varies less than right.
    differences = sizes - boxes[_CORNER].to_numpy()
    has_lower_variance = differences.std().sum() < sizes.std().sum() / 2
    return not ((differences > 0).all(axis=None) and has_lower_variance)
