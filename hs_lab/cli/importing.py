"""The commands `convert` and `trace`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hs_lab.cli.console import format_count, print_message, show_progress
from hs_lab.cli.options import ClipsOutput, Force
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options


@add_reader_options
def convert_files(
    files: Annotated[list[Path], Argument(metavar="FILE", help="The trajectory files to read.")],
    output: ClipsOutput,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Convert trajectory files to one file of clips.

    It reads tables in CSV, Excel or Parquet format, and files from DeepLabCut, SLEAP, MOT, TrajNet,
    ETH/UCY and Triangle Charades. The format is detected. A table has the columns clip, frame or
    time, entity, x and y; --columns maps other labels, or column numbers from 1, to those names.
    """
    from hs_envs.clips.saving import check_can_save
    from hs_observers.coverage import compute_position_coverage

    check_can_save(output, force)
    clips = reader.read_clips(files)
    compute_position_coverage(clips).log_missing()
    clips.save(output, force)
    entities = format_count(len(clips.entities), "entity", "entities")
    print_message(f"Saved {format_count(len(clips), 'clip')} with {entities} in {output}.")


def track_videos(
    videos: Annotated[list[Path], Argument(metavar="VIDEO", help="The video files to read.")],
    output: ClipsOutput,
    shapes: Annotated[
        int | None, Option(min=1, help="Track this many shapes. [default: estimated]")
    ] = None,
    radius: Annotated[
        float | None, Option(help="Set the largest shape's radius in pixels. [default: estimated]")
    ] = None,
    overlay: Annotated[
        Path | None, Option(help="Write videos that mark the tracked shapes to this directory.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="Assume this many frames per second. [default: the timestamps]")
    ] = None,
    room: Annotated[
        str | None,
        Option(metavar="paper|FILE", help="Convert pixels to the units of this room's walls."),
    ] = None,
    force: Force = False,
) -> None:
    """Track the shapes in videos, and save them as clips.

    The videos must show solid shapes on a plain background. Each video becomes one clip, with
    positions in pixels and y pointing down. --room converts them to the units of the room that the
    videos show, here or in any command that reads the clips later.
    """
    import numpy as np

    from hs_envs.clips.calibration import place_in_room
    from hs_envs.clips.io.loading import concat_at_median_fps
    from hs_envs.clips.saving import check_can_save
    from hs_envs.common.filesystem import require_file
    from hs_envs.scenarios.loading import load_room
    from hs_lab.output.directory import check_output_files, stage_directory
    from hs_lab.video.overlay import write_overlay
    from hs_lab.video.rendering import make_file_stems
    from hs_observers import trace_video
    from hs_observers.coverage import compute_position_coverage

    check_can_save(output, force)
    loaded_room = None if room is None else load_room(room)
    videos = [require_file(video) for video in videos]
    overlay_names = [f"{stem}.mp4" for stem in make_file_stems(video.stem for video in videos)]
    if overlay is not None:
        check_output_files(overlay, force, overlay_names)
    parts = []
    with show_progress("Tracking") as update:
        for video in videos:
            parts.append(trace_video(video, shapes, radius=radius, fps=fps))
            update(len(parts) / len(videos))
    clips = concat_at_median_fps(parts)
    compute_position_coverage(clips, "shapes").report_missing()
    (clips if loaded_room is None else place_in_room(clips, loaded_room)).save(output, force)
    for clip in clips:
        fractions = np.isfinite(clip.positions[..., 0]).mean(axis=0)
        summary = ", ".join(map("{} in {:.0%}".format, clip.entities, fractions, strict=True))
        print_message(f"{clip.name}: found {summary} of frames.")
    if overlay is not None:
        # The directory was checked above, and may now hold `output`.
        with stage_directory(overlay, overwrite=True) as staging:
            for video, clip, name in zip(videos, clips, overlay_names, strict=True):
                write_overlay(video, clip, staging / name)
    print_message(f"Saved {format_count(len(clips), 'clip')} in {output}.")
