"""The entry point of the `hs` command."""

import signal
import sys
from typing import NoReturn

# The import names of the packages in the `all` extra.
_OPTIONAL_MODULES = {
    "av",
    "filelock",
    "h5py",
    "jinja2",
    "joblib",
    "matplotlib",
    "openpyxl",
    "PIL",
    "rich",
    "scipy",
    "sklearn",
    "stable_baselines3",
    "tensorboard",
    "torch",
    "typer",
}


def main(arguments: list[str] | None = None) -> NoReturn:
    """Run the command line `arguments`, by default `sys.argv[1:]`, and exit with its status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        from importlib.metadata import version

        print(version("heider-simmel"))
        sys.exit(0)
    try:
        from hs_lab.cli import run_command_line

        sys.exit(run_command_line(arguments))
    except ModuleNotFoundError as error:
        if (module := str(error.name).partition(".")[0]) not in _OPTIONAL_MODULES:
            raise
        sys.exit(f"{module} is required; install it with: pip install 'heider-simmel[all]'")


def run_console_script() -> NoReturn:
    """Run `main` with SIGTERM handled like Ctrl-C, so that temporary files are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()


if __name__ == "__main__":
    run_console_script()
