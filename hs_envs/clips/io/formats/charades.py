"""Triangle Charades (Roemmele et al. 2014)."""

import logging
from pathlib import Path

import numpy as np

from hs_envs.clips.base import validate_sample_count
from hs_envs.clips.dataset import Clips
from hs_envs.clips.io.formats.numeric_text import parse_first_rows, read_numbers
from hs_envs.clips.io.options import ReadOptions
from hs_envs.common.errors import InputError
from hs_envs.common.typing import PathLike

_COLUMN_COUNT = 11
_FPS = 60


def list_charades_files(directory: Path) -> list[Path]:
    """Return the numbered text files in `directory` and its direct subdirectories."""
    files = [*directory.glob("*.txt"), *directory.glob("*/*.txt")]
    return sorted(file for file in files if file.stem.isdecimal())


def is_charades(head: bytes) -> bool:
    """Return whether the rows are milliseconds, x, y and degrees of two shapes, and four zeros."""
    rows = parse_first_rows(head, _COLUMN_COUNT)
    if not len(rows) or rows[:, 7:].any() or (rows[:, 0] % 1).any():
        return False
    angles, steps = rows[:, [3, 6]], np.diff(rows[:, 0])
    counts_frames = len(steps) and steps.max() <= 1
    return bool((steps >= 0).all() and (np.abs(angles) <= 360).all() and not counts_frames)


def read_clips(path: Path, options: ReadOptions) -> Clips:
    """Call `read_charades`, and log that a frame rate in `options` is ignored."""
    if options.fps is not None:
        logging.getLogger(__name__).info("Charades files have times; fps (--fps) is not used.")
    return read_charades(path)


def read_charades(path: PathLike) -> Clips:
    """Read the two-character actions of Triangle Charades.

    A position holds until the file's next line, and is sampled at 60 frames per second.

    Args:
        path: One file, a verb's directory, or the directory of verbs.

    Returns:
        Clips named `verb/id`, with the fact `verb`. y points down. The headings are the
        files' rotations, in radians.
    """
    files = list_charades_files(Path(path)) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise InputError(f"{path} contains no Charades files, which are named like hit/1064.txt.")
    arrays, headings = [], []
    for file in files:
        rows = read_numbers(file, _COLUMN_COUNT)
        row_frames = (rows[:, 0] - rows[0, 0]) / 1000 * _FPS
        if (np.diff(row_frames) < 0).any():
            raise InputError(f"{file} has times that go backward.")
        validate_sample_count(2 * row_frames[-1])
        indices = np.searchsorted(row_frames, np.arange(np.ceil(row_frames[-1]) + 1), "right") - 1
        arrays.append(rows[indices][:, [[1, 2], [4, 5]]])
        headings.append(np.radians(rows[indices][:, [3, 6]]))
    verbs = [file.absolute().parent.name for file in files]
    names = [f"{verb}/{file.stem}" for verb, file in zip(verbs, files, strict=True)]
    entities = ["big_triangle", "little_triangle"]
    return Clips.from_arrays(
        arrays, _FPS, names=names, entities=entities, facts={"verb": verbs}, headings=headings
    )
