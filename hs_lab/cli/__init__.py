"""The commands of `hs`. Each imports its dependencies when it runs, so that `hs` starts quickly."""

import errno
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

from hs_lab.cli import agents, clips, experiments, fitting, importing, observers, stimuli, studies
from hs_lab.cli.console import CommandError, print_message, show_log_messages

_INTERRUPTED_STATUS = 130  # Typer's exit status after Ctrl-C


class _InputProtectingCommand(TyperCommand):
    """A command that cannot replace a file that it reads."""

    def invoke(self, ctx: Any) -> Any:
        from hs_envs.common.input_guard import protect_inputs

        with protect_inputs():
            return super().invoke(ctx)


def _create_app(description: str, **commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(
        help=description,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, command in commands.items():
        app.command(name, cls=_InputProtectingCommand, hidden=name == "analyze")(command)
    return app


app = _create_app(
    """A laboratory for how motion reads as physical or social.

    A scenario defines a room and its entities, which are agents and objects. A policy controls an
    agent. A clip is a recording of the entities' positions, and an observer is a model that scores
    clips. Results go to standard output, and progress to standard error.
    """,
    reproduce=experiments.reproduce_papers,
    train=agents.train_agents,
    arena=agents.evaluate_policies,
    zoo=agents.list_pretrained_agents,
    record=clips.record_clips,
    render=clips.render_clips,
    play=clips.play_scenario,
    convert=importing.convert_files,
    trace=importing.track_videos,
    observe=observers.score_clips,
    regressors=observers.export_regressors,
    fit=fitting.fit_observer,
    synthesize=fitting.synthesize_clips,
    benchmark=experiments.benchmark_observers,
)
_GROUPS = {
    "stimuli": _create_app(
        "Generate sets of stimulus videos for experiments.",
        paper=stimuli.make_paper_set,
        make=stimuli.make_set,
        search=stimuli.search_clips,
    ),
    "study": _create_app(
        "Build, pilot and analyse an experiment in the browser.",
        build=studies.build_study,
        serve=studies.serve_study,
        simulate=studies.simulate_responses,
        analyse=studies.analyse_responses,
        analyze=studies.analyse_responses,
    ),
}
for group_name, group in _GROUPS.items():
    app.add_typer(group, name=group_name)


def run_command_line(arguments: list[str]) -> int:
    """Run a command and return its exit status. A user's error prints one line and no traceback."""
    if not arguments or (len(arguments) == 1 and arguments[0] in _GROUPS):
        arguments = [*arguments, "--help"]
    hint = "Run the command again; finished shards are kept."
    if arguments[0] == "train":
        hint = "Continue from the last checkpoint with --resume."
    try:
        with show_log_messages():
            status = app(arguments, prog_name="hs", standalone_mode=False) or 0
        if status == _INTERRUPTED_STATUS:
            print_message(f"Stopped, and no file is partly written. {hint}")
        return status
    except typer.TyperException as error:
        # Typer passes on Pydantic's prefix for an invalid choice.
        print_message(error.format_message().replace(": Value error, ", ": ", 1))
        return 2
    except ValueError as error:
        from hs_envs.common.errors import InputError

        if not isinstance(error, InputError | CommandError):
            raise
        print_message(str(error))
    except OSError as error:
        suffix = f": {error.filename}" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            print_message(f"There is not enough disk space; free some. {hint}")
        else:
            print_message(f"{error.strerror}{suffix}." if error.strerror else str(error))
    except MemoryError:
        print_message("There is not enough memory; split the input into smaller parts.")
    return 1
