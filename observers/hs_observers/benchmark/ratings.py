"""Reads human ratings or labels of clips from a table."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.tables.columns import encode_labels, parse_numbers
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import FloatArray, PathLike
from hs_observers.datasets.clip_tables import find_clip_indices, read_clip_keyed_table

_RATING_COLUMNS = ("rating", "mean_rating", "label", "interacting")
_RATER_COLUMN_PATTERN = re.compile(
    r"(rater|participant|subject|subj|sub|worker|annotator|respondent|judge|prolific)"
    r"[-_. ]?(id|pid|number|no|name|code)?|pid"
)
_BOOLEAN_VALUES = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def read_ratings(path: PathLike, clips: Clips, span: tuple[float, float] = (0, 1)) -> FloatArray:
    """Read each clip's mean rating, rescaled to [0, 1].

    Args:
        path: A CSV or Excel file with the columns `clip` and `rating` (or `label`).
        clips: The clips that the file refers to by name.
        span: The range of the rating scale: the rating for no interaction, then the rating for
            maximal interaction.

    Returns:
        Shape (clips,). NaN for a clip that has no rating.

    Raises:
        InputError: The file is invalid, or a rating is outside `span`.
    """
    ratings = read_rating_rows(path, clips).set_index("clip")["rating"]
    if span[0] == span[1] or not ratings.between(min(span), max(span)).all():
        raise InputError(
            f"span (--range) must cover the ratings in {path}, which run from {ratings.min():g} to"
            f" {ratings.max():g}, got ({span[0]:g}, {span[1]:g})."
        )
    means = ((ratings - span[0]) / (span[1] - span[0])).groupby(level=0).mean()
    return np.asarray(means.reindex(range(len(clips))), np.float64)


def read_rating_rows(path: PathLike, clips: Clips) -> pd.DataFrame:
    """Read a ratings file without aggregating it.

    Returns:
        A row for each non-empty `rating`, with the index of its `clip` in `clips`. If the file
        identifies its raters, `rater` holds an integer code for each.

    Raises:
        InputError: The file lacks a column, names an unknown clip, or holds a non-numeric rating.
    """
    with add_error_context(file := require_file(path)):
        table = read_clip_keyed_table(file)
        names = [name.replace(" ", "_") for name in table.column_names]
        matches = [name for name in names if name in _RATING_COLUMNS]
        if len(matches) != 1:
            raise InputError(
                f"Expected exactly one of the columns {', '.join(_RATING_COLUMNS)}, got"
                f" {table.column_names}."
            )
        codes, clip_names = encode_labels("clip", table["clip"])
        cells = table[names.index(matches[0])].to_pylist()
        cells = [_BOOLEAN_VALUES.get(cell.lower(), cell) for cell in cells]
        clip_indices = np.array(find_clip_indices(clip_names, clips), np.int64)[codes]
        ratings = parse_numbers(matches[0], pa.chunked_array([cells], pa.string()))
    rows = pd.DataFrame({"clip": clip_indices, "rating": ratings})
    if rater_column := next(filter(_RATER_COLUMN_PATTERN.fullmatch, names), None):
        raters = table[names.index(rater_column)].to_pandas().str.casefold()
        # Each row without a rater gets a unique negative code, and so an offset of its own.
        rows["rater"] = np.where(raters == "", -1 - rows.index, raters.factorize()[0])
    return rows.dropna()
