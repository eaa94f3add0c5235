"""The commands `observe` and `regressors`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from hs_lab.cli import console
from hs_lab.cli.options import ClipFiles, Force, Jobs, is_directory_output, output_option
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options

_OBSERVER_HELP = "Use this observer: a name such as cif, a file from hs fit, or module:name."
_TableOutput = Annotated[
    Path | None,
    output_option(help="Write to this .csv, .tsv or .parquet file. [default: standard output]"),
]


@add_reader_options
def score_clips(
    files: ClipFiles,
    observer: Annotated[str, Option(help=_OBSERVER_HELP)],
    per: Annotated[
        Literal["clip", "entity", "pair", "frame", "entity-frame"],
        Option(help="Set what one output row describes."),
    ] = "clip",
    output: _TableOutput = None,
    jobs: Jobs = None,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Score clips with an observer, and print CSV.

    The built-in observers are kinematics (speed, distance and other motion statistics), physics
    (deviation from physical motion), intention (goal-directedness), space (those two, and whether
    the entities are agents or objects), planner (inferred goals), participant (a model of people's
    answers), and cif, cif-paper, cif-hmm and cif-single (whether two entities interact).

    If FILE is a directory of shards from hs record and --output is another directory, each shard is
    scored separately. That allows --jobs, and the same command resumes an interrupted run.
    """
    from hs_envs.clips.io.formats.shards import is_sharded_dataset
    from hs_observers import load
    from hs_observers.coverage import suppress_coverage_logging

    if len(files) == 1 and is_sharded_dataset(files[0]) and output and is_directory_output(output):
        from hs_lab.data_sets import observe_shards

        reader.reject_all("does not apply to a directory of shards")
        with console.show_progress("Scoring") as update:
            observe_shards(files[0], observer, output, per, jobs=jobs, progress_callback=update)
        console.print_message(f"Saved the scores in {output}.")
        return
    if jobs:
        raise console.CommandError("--jobs requires a directory of shards as FILE and --output.")
    console.check_table_output(output, force)
    with redirect_stdout(sys.stderr), suppress_coverage_logging():  # a plugin may print
        scores = load(observer).observe(reader.read_clips(files))
    scores.compute_coverage(per).report_missing(f"{observer}: ")
    console.write_table(scores.get_table(per), output, force)


@add_reader_options
def export_regressors(
    files: ClipFiles,
    observer: Annotated[list[str], Option(help=f"{_OBSERVER_HELP} Repeatable.")],
    events: Annotated[
        Path | None, Option(help="Read clip onsets from this table, such as a BIDS events.tsv.")
    ] = None,
    tr: Annotated[
        float | None, Option("--tr", help="Set the repetition time in seconds. Requires --events.")
    ] = None,
    scans: Annotated[
        int | None, Option(min=1, help="Output this many scans. [default: until the response ends]")
    ] = None,
    window: Annotated[
        float | None, Option(help="Score each frame by a window of this many seconds ending at it.")
    ] = None,
    output: _TableOutput = None,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Export scores over time as regressors for neuroimaging.

    The output has one row for each frame, with its onset and duration in seconds. An observer with
    no per-frame scores gets a window of 1.5 s by default. The table of --events has the columns
    onset, optionally duration, and clip, file or stim_file.

    With --tr, the scores are convolved with the canonical haemodynamic response function, and the
    output has one row for each scan.
    """
    from hs_lab.regressors import compute_frame_scores, convolve_scores, read_events
    from hs_observers.coverage import compute_table_coverage, suppress_coverage_logging

    console.check_table_output(output, force)
    if (tr is not None and events is None) or (scans is not None and tr is None):
        raise console.CommandError("--tr requires --events, and --scans requires --tr.")
    with redirect_stdout(sys.stderr), suppress_coverage_logging():
        clips = reader.read_clips(files)
        run_events = read_events(events, clips) if events else None
        table = compute_frame_scores(clips, observer, window, run_events)
    scores = table.filter(regex=r"^clip$|\.")  # each is named observer.score
    compute_table_coverage(scores, clips).report_missing()
    console.write_table(table if tr is None else convolve_scores(table, tr, scans), output, force)
