"""The ETH and UCY pedestrian scenes, with their walking groups."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats.numeric_text import parse_first_rows, read_numbers
from hs_envs.clips.io.tables.conversion import build_clips
from hs_envs.clips.io.tables.timeline import find_frame_step
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import add_read_error_context, read_text
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import validate_positive

_COLUMN_COUNT = 8
_ROW_INTERVAL = 0.4  # seconds between a pedestrian's rows


def is_eth_ucy(path: Path, head: bytes) -> bool:
    """Return whether the rows are frame, person, x, 0, y, vx, 0 and vy, or named `obsmat`."""
    rows = parse_first_rows(head, _COLUMN_COUNT)
    has_columns = not (rows[:, :2] % 1).any() and not rows[:, [3, 6]].any() and rows[:, 4].any()
    return bool(len(rows) and (has_columns or path.stem.startswith("obsmat")))


def read_eth_ucy(path: PathLike, fps: float | None = None) -> Clips:
    """Read an ETH or UCY scene.

    Args:
        path: The scene's directory, or its `obsmat.txt`.
        fps: The rate at which frame numbers count. By default a person's rows are 0.4 s apart.

    Returns:
        One clip, in metres. If the scene has a `groups.txt`, the fact `groups` holds it, with
        spaces between people and commas between groups.
    """
    file = Path(path) / "obsmat.txt" if Path(path).is_dir() else Path(path)
    rows = read_numbers(file, _COLUMN_COUNT)
    frame, person = rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64)
    step = find_frame_step(person, frame)
    with add_read_error_context(file):
        if fps is None and not step:
            raise InputError("No person has two rows, so the rate is unknown; give fps (--fps).")
        rate = step / _ROW_INTERVAL if fps is None else validate_positive("fps", fps)
        table = pa.table({"time": frame / rate, "entity": person, "x": rows[:, 2], "y": rows[:, 4]})
        clips = build_clips(table, file.absolute().parent.name, None)
    if (groups_file := file.with_name("groups.txt")).is_file():
        lines = read_text(groups_file).splitlines()
        groups = (" ".join(dict.fromkeys(line.split())) for line in lines)
        clips = replace(clips, facts=clips.facts.assign(groups=",".join(filter(None, groups))))
    return replace(clips, frames=np.rint(clips.times * rate).astype(np.int64))
