"""Arguments and options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hs_lab.cli.console import CommandError

output_option = partial(Option, "-o", "--output")
policy_option = partial(Option, metavar="ROLE=POLICY")

SCENARIO_HELP = "The scenario: a name such as leave_block, a TOML file or module:name."
_DIRECTORY_HELP = "The output directory, which must be new or empty."
_FORCE_HELP = "Replace the output file or, in a directory, the files that hs wrote."
_FILES_HELP = "The files of clips, in any format that hs convert reads."

ClipFiles = Annotated[list[Path], Argument(metavar="FILE", help=_FILES_HELP)]
DirectoryArgument = Annotated[Path, Argument(metavar="OUT", help=_DIRECTORY_HELP)]
OutputDirectory = Annotated[Path, output_option(help=_DIRECTORY_HELP)]
ReportDirectory = Annotated[Path | None, output_option(help="Save a report in this directory.")]
ClipsOutput = Annotated[Path, output_option(help="Write the clips to this .parquet or .csv file.")]
Force = Annotated[bool, Option("--force", help=_FORCE_HELP)]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Set the random seed.")]
Device = Annotated[str, Option(help="Train on this PyTorch device, such as cuda.")]
Jobs = Annotated[int | None, Option(min=1, help="Use this many processes. [default: 1]")]
Steps = Annotated[
    int | None,
    Option(
        min=1, help="Train for this many environment steps per iteration. [default: the preset's]"
    ),
]


def parse_role_policies(values: list[str] | None) -> dict[str, list[str]]:
    """Return the policy sources of each role, from the values of `--policy`."""
    policies: dict[str, list[str]] = {}
    for value in values or []:
        role, _, source = map(str.strip, value.partition("="))
        if not source:
            raise CommandError(f"--policy must be ROLE=POLICY, as in blocker=random, got {value}.")
        policies.setdefault(role, []).append(source)
    return policies


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return the options whose value is not None."""
    return {name: value for name, value in options.items() if value is not None}


def is_directory_output(output: Path) -> bool:
    """Return whether `output` is an existing directory or has no suffix."""
    return output.is_dir() or not output.suffix
