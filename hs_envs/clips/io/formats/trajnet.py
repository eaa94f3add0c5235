"""TrajNet++'s newline-delimited JSON of scenes and tracks."""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.options import ReadOptions
from hs_envs.clips.io.tables.conversion import build_clips
from hs_envs.clips.io.tables.timeline import find_frame_step
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import read_text
from hs_envs.common.validation import validate_positive


def read_clips(path: Path, options: ReadOptions) -> Clips:
    """Read all tracks as one clip, since the scenes are only overlapping windows on them.

    A scene's `fps` is the rate of a track's rows, whose frame numbers may step by more than 1.
    `options.fps` replaces it, unless it is the rate at which those frame numbers count.
    """
    rows, row_rates, fps = [], set(), options.fps
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            record = json.loads(line) if line.strip() else {"scene": {}}
            if "scene" in record:
                row_rates.add(record["scene"].get("fps"))
            else:
                frame, person, x, y = (record["track"][key] for key in "fpxy")
                rows.append((float(int(frame)), str(person), float(x), float(y)))
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise InputError(f"Its line {number} is not a scene or a track of TrajNet.") from None
    if not rows:
        raise InputError("It has no tracks.")
    table = pd.DataFrame(rows, columns=["frame", "entity", "x", "y"])
    if len(row_rates := row_rates - {None}) == 1:
        step = find_frame_step(pd.factorize(table["entity"])[0], table["frame"].to_numpy()) or 1
        row_rate = validate_positive("Its fps", *row_rates)
        if fps is None or not math.isclose(fps, row_rate * step, rel_tol=0.01):
            fps = (fps or row_rate) * step
        if (np.diff(np.unique(table["frame"])) % float(step)).any():  # tracks are out of phase
            table["time"], fps = table.pop("frame") / fps, None
    return build_clips(pa.Table.from_pandas(table, preserve_index=False), path.stem, fps)
