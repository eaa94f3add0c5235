"""Renders the videos of a stimulus set at one common scale."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count
from pathlib import Path

import numpy as np

from hs_envs import Clips
from hs_envs.common.typing import FloatArray
from hs_envs.rendering.canvas import Canvas
from hs_envs.rendering.style import ROOM_FILL
from hs_envs.scenarios.geometry import compute_bounds
from hs_lab.stimuli.condition import Condition, parse_colour
from hs_lab.video.encoding import encode_video

_ROOMLESS_FILL = 0.9  # with no room, the fraction of the image that the trajectories span


def write_videos(
    groups: Sequence[tuple[Condition, Clips]],
    directory: Path,
    progress_callback: Callable[[float], object],
) -> None:
    """Render each clip into `directory`, as its facts `file`, `colours` and `shapes` specify."""
    centres, half_sizes = zip(*(_compute_view(*group) for group in groups), strict=True)
    half_size = np.max(half_sizes, axis=0)  # shared, so that equal speeds and sizes look equal
    tasks = [(k, index) for k, (_, clips) in enumerate(groups) for index in range(len(clips))]

    def write_video(task: tuple[int, int]) -> None:
        group_index, clip_index = task
        (condition, clips), centre = groups[group_index], centres[group_index]
        clip, facts = clips[clip_index], clips.facts.iloc[clip_index]
        canvas = Canvas(
            clip.room,
            colours=[parse_colour(name) for name in facts["colours"].split(",")],
            shapes=facts["shapes"].split(","),
            size=condition.size,
            background=parse_colour(condition.background),
            view=compute_bounds([centre - half_size, centre + half_size]),
            radius=_get_radius(condition),
            radii=clip.radii if condition.radius is None and condition.clips is None else None,
        )
        arrays = [array for array in (clip.positions, clip.headings) if array is not None]
        with (directory / facts["file"]).open("wb") as file:
            encode_video(map(canvas.render_bgra, *arrays, strict=True), clip.fps, "mp4", file)

    (directory / "videos").mkdir()
    with ThreadPoolExecutor(process_cpu_count()) as pool:
        for finished_count, _ in enumerate(pool.map(write_video, tasks, buffersize=64), 1):
            progress_callback(finished_count / len(tasks))


def _compute_view(condition: Condition, clips: Clips) -> tuple[FloatArray, FloatArray]:
    """Return the centre of the region that must be visible, and half its width and height."""
    if clips.room is not None:
        low, high = np.reshape(clips.room.extent, (2, 2))
        return (low + high) / 2, (high - low) / 2 / ROOM_FILL
    points = clips.positions[~np.isnan(clips.positions[:, 0])]
    low, high = np.reshape(compute_bounds(points if len(points) else (0, 0)), (2, 2))
    centre = (low + high) / 2 * (condition.look != "dots")
    half_size = np.maximum(high - centre, centre - low) + (_get_radius(condition) or 1e-6)
    return centre, half_size / _ROOMLESS_FILL


def _get_radius(condition: Condition) -> float | None:
    """Return the drawn radius. It defaults to 1 if simulated, and else to the `Canvas` default."""
    return condition.radius or (1 if condition.clips is None else None)
