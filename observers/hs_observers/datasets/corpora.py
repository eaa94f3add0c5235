"""Loads the public data sets from a directory with the layout that the documentation specifies."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats.charades import read_charades
from hs_envs.clips.io.formats.eth_ucy import read_eth_ucy
from hs_envs.clips.io.loading import load_clips
from hs_envs.clips.io.tables.columns import parse_numbers
from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.filesystem import require_file
from hs_envs.common.typing import IndexArray, PathLike
from hs_observers.datasets.clip_tables import read_clip_keyed_table
from hs_observers.datasets.groups import walking_pairs

SCENES = ("eth", "zara01", "students03")
_MAX_INTERACTING_SUBTLETY = 90  # degrees; a chaser that deviates no more than this still approaches
_FILM_FPS = 15


def get_data_directory(directory: PathLike | None = None) -> Path | None:
    """Return `directory`, or else the environment variable `HS_DATA`, or None if neither is set."""
    if not (name := directory or os.environ.get("HS_DATA")):
        return None
    if not Path(name).is_dir():
        raise InputError(f"data (--data) or HS_DATA is {name}, a directory that does not exist.")
    return Path(name)


def read_clip_table(
    path: Path, clips: Clips, required: Sequence[str], optional: Sequence[str] = ()
) -> pd.DataFrame:
    """Read numeric columns of a table that has one row for each clip.

    Args:
        path: A CSV file with the column `clip`.
        clips: The result has a row for each, in their order.
        required: Columns that need a number for every clip.
        optional: Columns that are NaN where the file lacks them.

    Raises:
        InputError: A required column or value is missing, or a clip has two rows.
    """
    with add_error_context(file := require_file(path)):
        table = read_clip_keyed_table(file)
        if missing := [name for name in required if name not in table.column_names]:
            raise InputError(f"The table lacks the column {', '.join(missing)}.")
        index = pd.Index(table["clip"].to_pylist())
        if index.has_duplicates:
            raise InputError(f"The table has two rows for {index[index.duplicated()][0]}.")
        names = [*required, *optional]
        columns = {n: parse_numbers(n, table[n]) for n in names if n in table.column_names}
        rows = pd.DataFrame(columns, index).reindex(clips.names, columns=names)
        for name in required:
            if len(incomplete := rows.index[rows[name].isna()]):
                raise InputError(
                    f"The table has no {name} for {len(incomplete)} of {len(rows)} clips, such as"
                    f" {incomplete[0]}."
                )
    return rows


def share_scale(clips: Clips) -> Clips:
    """Give every clip the data set's own scale, which is the mean speed over all its clips."""
    return replace(clips, scale=clips.scale)


def load_walks(directory: Path) -> dict[str, Clips]:
    """Load the `walking_pairs` of each ETH/UCY scene, by the scene's name."""
    return {scene: walking_pairs(read_eth_ucy(directory / "eth_ucy" / scene)) for scene in SCENES}


def load_chases(directory: Path) -> Clips:
    """Load the Finn Lab's chases.

    Their facts are `subtlety` in degrees, the participants' mean `rating` from 0 to 1, and
    `interacting`, which depends on the subtlety alone.
    """
    clips = load_clips(directory / "psyanim" / "traced.csv")
    subtlety, rating = (
        read_clip_table(directory / "psyanim" / file_name, clips, [column])[column].to_numpy()
        for file_name, column in (("conditions.csv", "subtlety"), ("ratings.csv", "mean_rating"))
    )
    interacting = subtlety <= _MAX_INTERACTING_SUBTLETY
    facts = clips.facts.assign(subtlety=subtlety, rating=rating, interacting=interacting)
    return replace(share_scale(clips), facts=facts)


def assign_chase_folds(chases: Clips, n_folds: int) -> IndexArray:
    """Return the cross-validation fold of each chase, stratified by subtlety."""
    return np.asarray(chases.facts.groupby("subtlety").cumcount() % n_folds)


def load_charades(directory: Path) -> Clips:
    """Load the Triangle Charades in which both entities move.

    Swapping a stationary partner gives another valid interaction, and so no negative example.
    """
    clips = share_scale(read_charades(directory / "charades"))
    return clips[np.array([np.ptp(clip.positions, axis=0).any(axis=1).all() for clip in clips])]


def load_film(directory: Path) -> Clips:
    """Load Heider and Simmel's 1944 film, as one clip of three entities."""
    return load_clips(directory / "heider_simmel_1944" / "traced.csv", _FILM_FPS)
