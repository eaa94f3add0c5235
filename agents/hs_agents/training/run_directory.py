"""The output directory of a run, which holds its checkpoint and its TensorBoard logs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from hs_agents.training.config import POLICY_KEYS, Config, load_config
from hs_agents.training.trainer import Trainer, match_stored_links
from hs_envs.common.errors import InputError, convert_to_input_error
from hs_envs.common.filesystem import has_user_files, lock_directory, remove_partial_files
from hs_envs.common.input_guard import unregister_file
from hs_envs.common.serialization import load_model, save_model
from hs_envs.common.typing import PathLike

FORMAT_VERSION = 2
CHECKPOINT_FILE = "checkpoint.safetensors"


class RunDirectory:
    """Reads and writes the files of a run in `path`. `exit_stack` closes the TensorBoard log."""

    def __init__(self, path: Path, exit_stack: ExitStack) -> None:
        self.path, self._exit_stack = path, exit_stack
        self._file, self._logged_row_count = path / CHECKPOINT_FILE, 0

    def load_trainer(self, trainer: Trainer | None, device: str) -> Trainer:
        """Restore the checkpoint into `trainer`, or write the first one if there is none.

        Without a `trainer`, the config is the checkpoint's, or else the default.
        """
        if not (file := self._file).exists():
            self.save_checkpoint(trainer := trainer or Trainer(load_config(), device))
            return trainer
        metadata, arrays = load_model(file, "checkpoint", FORMAT_VERSION)
        unregister_file(file)  # it is not an input to protect, since `save_checkpoint` replaces it
        error_types = AssertionError, LookupError, RuntimeError, TypeError, ValueError
        with convert_to_input_error(f"{file} is corrupt.", *error_types):
            trainer = trainer or Trainer(_restore_config(metadata), device)
            trainer = match_stored_links(trainer, metadata, device)
            # Format 1 has no `effort_cost`.
            for key, saved in ({"effort_cost": 0.0} | metadata["config"]).items():
                _check_unchanged(file, key, saved, trainer.config_json[key])
            trainer.set_state(metadata, arrays)
        return trainer

    def save_checkpoint(self, trainer: Trainer) -> None:
        """Replace the checkpoint atomically, and log the new rows of the learning curves."""
        metadata, arrays = trainer.get_state()
        sources = {key: vars(trainer.config)[key] for key in POLICY_KEYS}
        try:
            metadata["sources"] = _serialize_sources(sources)
        except TypeError:  # a policy object has no JSON form
            metadata["sources"] = None
        save_model(self._file, "checkpoint", FORMAT_VERSION, metadata, arrays, overwrite=True)
        if new_rows := trainer.curves[self._logged_row_count :]:
            for agent, _, steps, reward, loss in new_rows:
                self._writer.add_scalar(f"reward/{agent}", reward, steps)
                self._writer.add_scalar(f"loss/{agent}", loss, steps)
            self._writer.flush()
            self._logged_row_count = len(trainer.curves)

    @cached_property
    def _writer(self) -> Any:
        from torch.utils.tensorboard import SummaryWriter

        # A resumed run logs every row again, so TensorBoard must discard the earlier event files.
        writer = SummaryWriter(str(self.path / "tensorboard"), purge_step=0)
        return self._exit_stack.enter_context(writer)


@contextmanager
def open_run_directory(directory: PathLike, resume: bool) -> Iterator[RunDirectory]:
    """Lock a directory, which must be new, empty or, with `resume`, hold a checkpoint."""
    with lock_directory(directory, overwrite=True) as path, ExitStack() as exit_stack:
        has_checkpoint = (path / CHECKPOINT_FILE).exists()
        if has_checkpoint and not resume:
            raise FileExistsError(
                f"{path} already holds a run; continue it with --resume, or use a new directory."
            )
        if not has_checkpoint and has_user_files(path):
            raise FileExistsError(f"{path} has files but no checkpoint; use a new directory.")
        remove_partial_files(path)
        yield RunDirectory(path, exit_stack)


def _check_unchanged(file: Path, key: str, saved: Any, requested: Any) -> None:
    """Raise `InputError`, naming the innermost key that differs, unless the values are equal."""
    if isinstance(saved, dict) and isinstance(requested, dict):
        for inner in saved | requested:
            _check_unchanged(file, f"{key}.{inner}", saved.get(inner), requested.get(inner))
    if saved != requested:
        is_short = max(len(str(saved)), len(str(requested))) < 80
        values = f" ({saved}, not {requested})" if is_short else ""
        raise InputError(
            f"{file} was saved with another {key}{values}; resume with no options, or use a new"
            " directory."
        )


def _serialize_sources(value: Any) -> Any:
    """Return policy sources as JSON with absolute paths. A policy object raises `TypeError`."""
    if isinstance(value, Mapping):
        return {key: _serialize_sources(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_serialize_sources(item) for item in value]
    if isinstance(value, str | os.PathLike):
        return str(Path(value).absolute() if Path(value).is_file() else value)
    return float(value)


def _restore_config(metadata: Mapping[str, Any]) -> Config:
    """Rebuild the config. A checkpoint is untrusted, so no module that it names is imported."""
    sources = metadata["sources"]
    if sources is None or _refers_to_code([sources, metadata["config"]["scenario"]]):
        raise InputError("This run uses custom code, so give its config again to resume it.")
    scenarios = [_restore_integrators(scenario) for scenario in metadata["config"]["scenario"]]
    return Config().apply_overrides(**metadata["config"] | sources | {"scenario": scenarios})


def _restore_integrators(scenario: Any) -> Any:
    """Complete a stored scenario, in which a link without `integrator` is implicit."""
    if not isinstance(scenario, dict):  # a built-in name
        return scenario
    return scenario | {"links": [{"integrator": "implicit"} | link for link in scenario["links"]]}


def _refers_to_code(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_refers_to_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and ":" in value and not Path(value).is_absolute()
