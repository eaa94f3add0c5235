"""The commands of `hs stimuli`."""

from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hs_lab.cli.console import CommandError, format_count, print_message, show_progress, write_table
from hs_lab.cli.options import Force, Jobs, OutputDirectory, Seed, drop_unset, parse_role_policies
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options

if TYPE_CHECKING:
    from hs_lab.stimuli import Design, StimulusSet

_Count = Annotated[int | None, Option(min=1, help="Override the clip count of each condition.")]
_Seed = Annotated[int | None, Option(min=0, help="Set the random seed. [default: the design's]")]


def make_paper_set(
    output: OutputDirectory,
    policy: Annotated[
        list[str] | None,
        Option(metavar="ROLE=POLICY", help="Replace the leaver, blocker or object-blocker."),
    ] = None,
    count: _Count = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Generate the 850 stimuli of the 2019 paper.

    As in Shu et al. (2019), they show two agents, an agent and an object, or two objects. The
    agents are pretrained. The output directory gets the videos, the clips, and manifest.csv with
    each clip's condition and scores. The means of each condition are printed as CSV.
    """
    from hs_lab.stimuli import paper_set

    _check_output(output, force)
    agents = {role: sources[-1] for role, sources in parse_role_policies(policy).items()}
    _save_set(paper_set(agents, seed, count=count), output, force)


@add_reader_options
def make_set(
    design: Annotated[Path, Argument(help="The TOML file that defines the conditions.")],
    output: OutputDirectory,
    count: _Count = None,
    seed: _Seed = None,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Generate the stimuli of your own factorial design.

    The output directory gets the videos, the clips, and manifest.csv with each clip's condition and
    scores. The means of each condition are printed as CSV. The options for input apply to
    conditions that read files of clips.
    """
    from hs_lab.stimuli import load_design, make

    _check_output(output, force)
    loaded = _apply_reader_options(load_design(design), reader)
    conditions = tuple(replace(c, count=count or c.count) for c in loaded.conditions)
    with show_progress("Recording") as update:
        result = make(replace(loaded, **drop_unset(conditions=conditions, seed=seed)), update)
    _save_set(result, output, force)


@add_reader_options
def search_clips(
    source: Annotated[
        str, Argument(help="The candidates' source: a design file, a built-in scenario, or paper.")
    ],
    output: OutputDirectory,
    span: Annotated[
        list[str] | None, Option(metavar="SCORE", help="Cover the range of this score. Repeatable.")
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="SCORE=VALUE,...", help="Select a group near each value. Repeatable."),
    ] = None,
    within: Annotated[
        float | None, Option(help="Limit the distance from an --at value. [default: 0.1 SD]")
    ] = None,
    split: Annotated[
        tuple[str, str] | None,
        Option(metavar="SCORE SCORE", help="Select two groups on which these scores differ most."),
    ] = None,
    n: Annotated[int, Option("-n", "--clips", min=1, help="Score this many candidates.")] = 100_000,
    keep: Annotated[int, Option(min=1, help="Select this many clips for each group.")] = 40,
    match: Annotated[
        list[str] | None,
        Option(help="Match clips on this measure. Repeatable. [default: the design's, or speed]"),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(help="Limit the relative difference of matches. [default: the design's, or 0.05]"),
    ] = None,
    jobs: Jobs = None,
    seed: _Seed = None,
    force: Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Select stimuli by their scores from many candidates.

    A SCORE is named observer.score, as in --at space.p_hh=0.2,0.8. Give at most one of --span, --at
    and --split. The default is to span space.violation and space.intention. Each selected group
    becomes a condition of the stimulus set. The same command resumes an interrupted search.

    --within is in the score's units, and SD is its standard deviation. The measures for --match are
    speed, acceleration, jerk, distance and contact, or none.
    """
    from hs_envs import SCENARIOS
    from hs_envs.scenarios.scenario import FPS
    from hs_lab.stimuli import At, Span, Split, load_design, make_paper_design, search

    if sum(map(bool, (span, at, split))) > 1 or (within is not None and not at):
        raise CommandError("--span, --at and --split are exclusive, and --within requires --at.")
    _check_output(output, force)
    if source in SCENARIOS:
        seconds = [1, SCENARIOS[source].max_ticks / FPS]
        design = load_design({"scenario": source, "seconds": seconds})
    else:
        design = make_paper_design() if source == "paper" else load_design(source)
    measures = [name for name in match or design.match or ["speed"] if name != "none"]
    overrides = drop_unset(seed=seed, match=measures, tolerance=tolerance)
    design = replace(_apply_reader_options(design, reader), **overrides)
    objective: At | Span | Split = Span(span) if span else Span()
    if at:
        objective = At(_parse_targets(at), within)
    elif split:
        objective = Split(*split)
    shards = output / ".search.partial"
    with show_progress("Searching") as update:
        result = search(
            design, objective, n, keep, directory=shards, jobs=jobs, progress_callback=update
        )
    _save_set(result, output, force, *objective.scores)
    rmtree(shards)


def _check_output(output: Path, force: bool) -> None:
    from hs_lab.output.directory import check_output_files
    from hs_lab.stimuli.stored import DATA_FILES

    check_output_files(output, force, DATA_FILES)


def _apply_reader_options(design: Design, reader: ReaderOptions) -> Design:
    """Override the `reader` table of each condition that has a `clips` file."""
    if all(condition.clips is None for condition in design.conditions):
        reader.reject_all("applies to a clips file, and the design names none")
    conditions = (
        c if c.clips is None else replace(c, reader={**c.reader, **reader.get_keywords()})
        for c in design.conditions
    )
    return replace(design, conditions=tuple(conditions))


def _parse_targets(arguments: list[str]) -> dict[str, list[float]]:
    targets: dict[str, list[float]] = {}
    for text in arguments:
        score, _, values = text.partition("=")
        try:
            targets.setdefault(score.strip(), []).extend(map(float, values.split(",")))
        except ValueError:
            raise CommandError(f"--at must be SCORE=NUMBER[,NUMBER...], got {text}.") from None
    return targets


def _save_set(result: StimulusSet, output: Path, force: bool, *scores: str) -> None:
    with show_progress("Rendering") as update:
        result.save(output, force, update)
    write_table(result.summarize(*scores))
    videos = format_count(len(result.clips), "video")
    print_message(f"Saved {videos}, listed in {output / 'manifest.csv'}.")
