"""The commands `record`, `render` and `play`."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from hs_lab.cli import options
from hs_lab.cli.console import CommandError, format_count, print_message, show_progress
from hs_lab.cli.reader_options import ReaderOptions, add_reader_options

if TYPE_CHECKING:
    from hs_envs import Clips

_Scenario = Annotated[str, Argument(help=options.SCENARIO_HELP)]
_MaxTicks = Annotated[
    int | None,
    Option(min=1, help="End an episode after this many ticks of 0.05 s. [default: the scenario's]"),
]
_Rooms = Annotated[
    list[str] | None,
    Option(
        help="Draw each episode's room from train, test or TOML files. Repeat it for each file."
    ),
]
_Starts = Annotated[
    Literal["random", "contested"] | None,
    Option(help="Use these initial positions. [default: the scenario's]"),
]


def _parse_rooms(values: list[str] | None) -> str | list[str] | None:
    return values[0] if values and len(values) == 1 else values or None


def record_clips(
    scenario: _Scenario,
    output: Annotated[
        Path, options.output_option(help="Write to this .parquet or .csv file, or directory.")
    ],
    n: Annotated[int, Option("-n", "--clips", min=1, help="Record this many episodes.")] = 100,
    policy: Annotated[
        list[str] | None,
        options.policy_option(help="Set a role's policy. Repeatable. [default: scripted]"),
    ] = None,
    act_every: Annotated[
        int | None,
        Option(min=1, help="Act once in this many ticks of 0.05 s. [default: the scenario's]"),
    ] = None,
    max_ticks: _MaxTicks = None,
    engine: Annotated[Literal["native", "box2d"], Option(help="Use this simulator.")] = "native",
    rooms: _Rooms = None,
    starts: _Starts = None,
    observation: Annotated[
        Literal["state", "egocentric", "pixels"],
        Option(help="Give this to your own policies, and to Clips.to_transitions."),
    ] = "state",
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Simulate episodes of a scenario, and save them as clips.

    A POLICY is random, scripted, an agent that hs zoo lists, a .safetensors file from hs train, or
    module:name. If a role has several policies, each episode samples one.

    A directory as the output gets one Parquet file for each shard of about four million positions.
    That allows --jobs, and the same command resumes an interrupted recording.
    """
    from hs_envs.clips.saving import save_clips
    from hs_envs.simulation.recording import record_chunks

    kwargs: dict[str, Any] = {"act_every": act_every, "max_ticks": max_ticks, "engine": engine}
    kwargs |= {"rooms": _parse_rooms(rooms), "starts": starts, "observation": observation}
    kwargs["policies"] = options.parse_role_policies(policy)
    if options.is_directory_output(output):
        from hs_lab.data_sets import record_shards

        with show_progress("Recording") as update:
            record_shards(output, scenario, n, seed, jobs=jobs, progress_callback=update, **kwargs)
    elif jobs:
        raise CommandError(f"--jobs requires a directory as --output, got {output}.")
    else:
        save_clips(record_chunks(scenario, n, seed, **kwargs), output, force)
    print_message(f"Saved {format_count(n, 'clip')} in {output}.")


@add_reader_options
def render_clips(
    files: Annotated[list[str], Argument(metavar="FILE", help="The clip files, or a scenario.")],
    output: Annotated[
        Path, options.output_option(help="Write to this .mp4, .gif or .png file, or directory.")
    ],
    clip: Annotated[str | None, Option(help="Render only the clip of this name or index.")] = None,
    file_format: Annotated[
        Literal["mp4", "gif", "png"], Option("--format", help="Use this format in a directory.")
    ] = "mp4",
    look: Annotated[Literal["room", "dots"], Option(help="Use this display style.")] = "room",
    y_down: Annotated[bool, Option("--y-down", help="Make y point down, as in a video.")] = False,
    rooms: _Rooms = None,
    starts: _Starts = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    *,
    reader: ReaderOptions,
) -> None:
    """Render clips as videos, or as images of their trajectories.

    An output file gets the first clip, and an output directory gets one file for each clip. In a
    PNG, the trajectories darken with time. For a scenario, one episode is simulated with --seed.
    The index for --clip counts from 0.

    --look dots is the display of Shu et al. (2018): no walls, a black background, and trajectories
    that are smoothed and centred.
    """
    from hs_envs.common.filesystem import check_writable
    from hs_lab.output.directory import check_output_files, stage_directory
    from hs_lab.video import rendering

    if is_directory := options.is_directory_output(output):
        check_output_files(output, force, ())
    else:
        rendering.get_file_format(output, "--output")
        check_writable(output, force)
    clips = _load_or_record_clips(files, seed, reader, _parse_rooms(rooms), starts)
    if clip is not None:
        clips = clips[[_find_clip_index(clips.names.tolist(), clip)]]
    is_blank, coverage = rendering.find_blank_clips(clips if is_directory else clips[:1], look)
    coverage.report_missing("" if is_directory else f"{clips.names[0]}: ")
    if not is_directory:
        rendering.render(clips, output, look=look, y_down=y_down, overwrite=force)
        hint = f", the first of {len(clips):,}; see --clip" if len(clips) > 1 else ""
        print_message(f"Saved {output} from the clip {clips.names[0]}{hint}.")
        return
    stems = rendering.make_file_stems(clips.names)
    names = {i: f"{stem}.{file_format}" for i, stem in enumerate(stems) if not is_blank[i]}
    check_output_files(output, force, names.values())
    # Files from other sources and formats in the same directory are kept.
    producer = " ".join(["render", *(Path(file).name for file in files), file_format, clip or ""])
    with (
        show_progress("Rendering") as update,
        stage_directory(output, overwrite=force, producer=producer) as staging,
    ):
        for finished_count, (index, name) in enumerate(names.items(), 1):
            rendering.render(clips[[index]], staging / name, look=look, y_down=y_down)
            update(finished_count / len(names))
    print_message(f"Saved {format_count(len(names), 'file')} in {output}.")


def _load_or_record_clips(
    sources: list[str], seed: int, reader: ReaderOptions, rooms: Any, starts: str | None
) -> Clips:
    """Read files of clips or, if `sources` is one scenario, record one episode of it."""
    from hs_envs import load_scenario, record

    path = Path(sources[0])
    is_file = path.exists() or (path.suffix and ":" not in path.name)
    if len(sources) > 1 or (is_file and path.suffix.lower() != ".toml"):
        if rooms or starts:
            raise CommandError("--rooms and --starts apply only to a scenario, not to clip files.")
        # Rendering does not use `scale`. Setting it skips its estimation, which logs a message.
        reader = replace(reader, scale=1) if reader.scale is None else reader
        return reader.read_clips([Path(source) for source in sources])
    scenario = load_scenario(sources[0], rooms=rooms, starts=starts)
    # A custom goal function has no scripted policy.
    policies = {a: "random" for a in scenario.agents if callable(scenario.get_entity(a).goal)}
    return record(scenario, 1, seed, policies=policies)


def _find_clip_index(names: list[str], clip: str) -> int:
    if clip in names:
        return names.index(clip)
    if clip.isdecimal() and int(clip) < len(names):
        return int(clip)
    expected = f"a name such as {names[0]}, or an index from 0 to {len(names) - 1}"
    raise CommandError(f"--clip must be {expected}, got {clip!r}.")


def play_scenario(
    scenario: _Scenario = "leave_block",
    role: Annotated[str | None, Option(help="Control this agent. [default: the first]")] = None,
    opponent: Annotated[str, Option(help="Use this policy for the other agents.")] = "scripted",
    output: Annotated[
        Path | None, options.output_option(help="Save the episodes in this .parquet or .csv file.")
    ] = None,
    episodes: Annotated[int | None, Option(min=1, help="Exit after this many episodes.")] = None,
    speed: Annotated[float, Option(min=0.05, max=10, help="Set the speed; 1 is real time.")] = 0.4,
    max_ticks: _MaxTicks = None,
    seed: options.Seed = 0,
    force: options.Force = False,
) -> None:
    """Control an agent with the keyboard, in a window.

    The arrow keys or W, A, S and D accelerate the agent. It stops when no key is held. Esc exits.
    """
    from hs_envs import Clips, load_scenario
    from hs_envs.clips.saving import check_can_save
    from hs_lab.cli.keyboard import play_episodes

    if output is not None:
        check_can_save(output, force)
    loaded = load_scenario(scenario, max_ticks)
    finished: list[Clips] = []
    try:
        finished.extend(islice(play_episodes(loaded, role, opponent, speed, seed), episodes))
    finally:  # also after an error or Ctrl-C
        if finished and output is not None:
            Clips.concat(finished).save(output, force)
            print_message(f"Saved {format_count(len(finished), 'episode')} in {output}.")
        elif output is not None:
            print_message("No episode was finished, so nothing was saved.")
