"""The commands `reproduce` and `benchmark`."""

from pathlib import Path
from shutil import rmtree
from typing import Annotated

from typer import Option

from hs_lab.cli.console import CommandError, print_message, show_progress, write_table
from hs_lab.cli.options import Device, DirectoryArgument, Force, ReportDirectory, Seed, Steps
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options


def reproduce_papers(
    directory: DirectoryArgument,
    zoo: Annotated[bool, Option("--zoo", help="Use the pretrained agents; train none.")] = False,
    full: Annotated[bool, Option("--full", help="Run at the papers' full scale.")] = False,
    steps: Steps = None,
    device: Device = "cpu",
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Reproduce the two papers that the project is based on.

    It trains agents, records clips, fits the observers, and writes OUT/report.html with the results
    of Shu et al. (2018, 2019). --full trains the pixel network, which takes about a day on a CPU.
    """
    from hs_lab.output.directory import check_output_files

    check_output_files(directory, force, ())  # before the slow imports
    from hs_lab.reproduction.pipeline import run_reproduction
    from hs_lab.reproduction.report import AGENT_FILES, OUTPUT_FILES, save_report

    check_output_files(directory, force, OUTPUT_FILES if zoo else OUTPUT_FILES + AGENT_FILES)
    # Checkpoints are saved only when --full trains the pixel network.
    checkpoints = directory / ".training.partial" if full and not zoo else None
    with show_progress() as update:
        result = run_reproduction(
            zoo=zoo, full=full, steps=steps, seed=seed, device=device, checkpoints=checkpoints,
            progress_callback=update,
        )  # fmt: skip
        save_report(result, directory, force)
    if checkpoints:
        rmtree(checkpoints)
    print_message(f"The space observer has an accuracy of {result.accuracy:.1%} on held-out clips.")
    print(directory / "report.html")


@add_reader_options
def benchmark_observers(
    observer: Annotated[
        list[str] | None, Option(help="Add an observer: a name, file or module:name. Repeatable.")
    ] = None,
    only: Annotated[bool, Option("--only", help="Omit the published observers.")] = False,
    suite: Annotated[
        list[str] | None, Option(help="Run this suite. Repeatable. [default: all available]")
    ] = None,
    clips: Annotated[
        list[Path] | None, Option(help="Read a custom suite's clips from this file. Repeatable.")
    ] = None,
    ratings: Annotated[
        Path | None, Option(help="Rate --clips by this table with columns clip and rating.")
    ] = None,
    predictions: Annotated[
        list[Path] | None, Option(help="Evaluate this CSV file of model scores. Repeatable.")
    ] = None,
    export: Annotated[
        Path | None, Option(help="Only write the suites' clips, unlabelled, to this directory.")
    ] = None,
    output: ReportDirectory = None,
    data: Annotated[
        Path | None, Option(help="Read public data from this directory. [default: $HS_DATA]")
    ] = None,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Compare observers on benchmark suites, and print CSV.

    A suite is a fixed set of clips with true labels or human ratings. rollouts, noisy and unseen
    are simulated. chases, phase, walking and charades need the public data sets. The output
    directory of hs study analyse is also a suite, and so are --clips and --ratings together.

    To evaluate a model that runs elsewhere, write the clips with --export, and pass its scores to
    --predictions.
    """
    from hs_lab.output.directory import check_output_files

    if export and (observer or predictions or output):
        raise CommandError("--export can't be combined with --observer, --predictions or --output.")
    if directory := export or output:
        names = () if export else ("results.csv", "answers.csv", "report.html")
        check_output_files(directory, force, names)
    from hs_lab.reports.benchmark import export_clips, save_report
    from hs_observers.benchmark.runner import PUBLISHED_OBSERVERS, load_suites, run_benchmark

    custom_clips = reader.read_clips(clips) if clips else None
    if export:
        export_clips(load_suites(suite, data, custom_clips, ratings), export, force)
        print_message(f"Saved the clips in {export}.")
        return
    with show_progress("Scoring") as update:
        result = run_benchmark(
            list(dict.fromkeys([*(observer or []), *(() if only else PUBLISHED_OBSERVERS)])), suite,
            predictions=predictions or [], clips=custom_clips, ratings=ratings, data=data,
            progress_callback=update,
        )  # fmt: skip
    result.raise_if_empty()
    write_table(result.results)
    failures = result.results.query("status == 'failed'")
    for name, note in failures.groupby("observer")["note"].first().items():
        print_message(f"{name} failed: {note}")
    if output:
        save_report(result, output, force)
        print_message(f"Saved {output / 'report.html'}.")
