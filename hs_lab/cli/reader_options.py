"""The options of every command that reads trajectories."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hs_lab.cli.console import CommandError

if TYPE_CHECKING:
    from hs_envs import Clips


@dataclass(frozen=True)
class ReaderOptions:
    """The keywords of `hs_envs.clips.io.loading.read_clip_files`, as command-line options."""

    fps: Annotated[
        float | None, Option(help="Read input at this many frames per second, ignoring its times.")
    ] = None
    columns: Annotated[
        list[str] | None,
        Option(metavar="NAME=COLUMN,...", help="Map input columns, as in entity=animal,x=3,y=4."),
    ] = None
    time_unit: Annotated[
        str | None, Option(help="Read input times in this unit, such as ms. [default: detected]")
    ] = None
    room: Annotated[
        str | None,
        Option(metavar="paper|FILE", help="Set the room. Pixels from hs trace get its units."),
    ] = None
    scale: Annotated[
        float | None,
        Option(help="Set the typical speed, in units per second. [default: estimated by clip]"),
    ] = None
    radius: Annotated[
        float | None, Option(help="Set every entity's radius, in the input's units.")
    ] = None
    body_part: Annotated[
        str | None, Option(help="Locate an animal by this body part. [default: the centroid]")
    ] = None
    min_confidence: Annotated[
        float | None,
        Option(help="Ignore body parts with a lower confidence. [default: 0.6 for DeepLabCut]"),
    ] = None
    plane: Annotated[str | None, Option(help="Project 3D input onto xy, xz or yz.")] = None
    one_clip: Annotated[
        bool, Option("--one-clip", help="Read the input files as the individuals of one clip.")
    ] = False

    def get_keywords(self) -> dict[str, Any]:
        """Return the options that were given, as keywords of `read_clip_files`."""
        values = asdict(self) | {"columns": self.columns and _parse_columns(self.columns)}
        return {key: v for key, v in values.items() if v is not None and v is not False}

    def reject_all(self, reason: str) -> None:
        """Raise `CommandError` if any option was given. `reason` follows the option's name."""
        for name in self.get_keywords():
            raise CommandError(f"--{name.replace('_', '-')} {reason}.")

    def read_clips(self, paths: Sequence[Path]) -> Clips:
        """Read the files as one `Clips`. Raises `InputError` if they hold no position."""
        from hs_envs.clips.io.loading import read_clip_files
        from hs_observers.coverage import compute_position_coverage

        clips = read_clip_files(paths, **self.get_keywords())
        compute_position_coverage(clips).check_not_empty(f"{', '.join(map(str, paths))}: ")
        return clips


def add_reader_options(command: Callable[..., None]) -> Callable[..., None]:
    """Present the command's keyword-only parameter `reader` to Typer as its separate options."""
    parameters = dict(inspect.signature(command).parameters)
    del parameters["reader"]
    for name, parameter in inspect.signature(ReaderOptions).parameters.items():
        parameters[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        options = {field.name: arguments.pop(field.name) for field in fields(ReaderOptions)}
        command(**arguments, reader=ReaderOptions(**options))

    vars(run_command)["__signature__"] = inspect.Signature(list(parameters.values()))
    run_command.__annotations__ = {name: p.annotation for name, p in parameters.items()}
    return run_command


def _parse_columns(values: list[str]) -> dict[str, str]:
    text = ",".join(values)
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(name and label for name, _, label in pairs):
        raise CommandError(f"--columns must be NAME=COLUMN, as in entity=animal,x=cx, got {text}.")
    return {name: label for name, _, label in pairs}
