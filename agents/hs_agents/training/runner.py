"""The entry point of training, which runs a trainer to completion and writes its checkpoints."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from hs_agents.algorithms.a2c import DivergedError
from hs_agents.algorithms.process_group import SINGLE_PROCESS, join_process_group
from hs_agents.inference.agent import TrainedAgent
from hs_agents.loading import load_agent
from hs_agents.networks.base import use_deterministic_tf32, use_single_thread
from hs_agents.training.config import Config, load_config
from hs_agents.training.plan import SnapshotPhase, TrainPhase
from hs_agents.training.run_directory import RunDirectory, open_run_directory
from hs_agents.training.trainer import CURVE_COLUMNS, Trainer, match_stored_links
from hs_envs.common.csv_io import encode_csv
from hs_envs.common.errors import InputError
from hs_envs.common.filesystem import write_bytes
from hs_envs.common.typing import PathLike
from hs_envs.common.validation import make_value_error

CHECKPOINT_INTERVAL = 5.0
"""The minimum time between checkpoints, in seconds."""


@dataclass(frozen=True)
class TrainingResult:
    """The result of `train`.

    Attributes:
        agents: By role. Alternation's earlier iterations are `leaver-1`, `blocker-1`, and so on.
        curves: The learning curves. A row has the `agent`, the `iteration`, the cumulative `steps`,
            the mean `reward` per episode, and the `loss`.
    """

    agents: dict[str, TrainedAgent]
    curves: pd.DataFrame

    def save(self, directory: Path, overwrite: bool = False, skip_existing: bool = False) -> None:
        """Write `NAME.safetensors` for each agent, and `curves.csv`.

        Args:
            directory: The output directory.
            overwrite: Whether to replace existing files.
            skip_existing: Whether to keep existing files. An agent's file must then be loadable.
        """
        for name, agent in self.agents.items():
            if (path := directory / f"{name}.safetensors").exists() and skip_existing:
                _check_agent_file(path)
            else:
                agent.save(path, overwrite)
        if not ((path := directory / "curves.csv").exists() and skip_existing):
            write_bytes(path, encode_csv(self.curves), overwrite)


def _check_agent_file(path: Path) -> None:
    try:
        load_agent(path)
    except InputError:
        raise InputError(f"{path} is corrupt; delete it, and --resume will rewrite it.") from None


def train(
    output_directory: PathLike | None = None,
    config: Config | PathLike | None = None,
    *,
    preset: str | None = None,
    resume: bool = False,
    device: str = "cpu",
    distributed: bool = False,
    progress_callback: Callable[[float], object] = lambda fraction: None,
    **overrides: Any,
) -> TrainingResult:
    """Train agents with A2C.

    Args:
        output_directory: Receives the checkpoint, the TensorBoard logs, the agents and
            `curves.csv`. None writes nothing.
        config: A `Config`, or a TOML file whose keys override the preset.
        preset: `"alternation"` (the default), `"smooth"`, `"league"`, `"paper"` or `"pixels"`.
        resume: Whether to continue the run in `output_directory`, if there is one, to the weights
            of an uninterrupted run. Its config need not be given again.
        device: The torch device. With `"cuda"`, the worlds run on the GPU too.
        distributed: Whether to divide the worlds among the processes of torchrun, each of which
            must call this function.
        progress_callback: Called with the completed fraction, from 0 to 1.
        **overrides: Values for fields of `Config`, which take precedence over `config`.

    Returns:
        The agents and their learning curves.
    """
    if device.startswith("cuda:"):
        raise make_value_error("device", "'cuda', with the GPU set by CUDA_VISIBLE_DEVICES", device)
    with ExitStack() as stack:
        group = stack.enter_context(join_process_group(device)) if distributed else SINGLE_PROCESS
        _check_device(device)
        has_config = bool(config or preset or overrides)
        trainer = Trainer(load_config(config, preset, **overrides), device) if has_config else None
        directory = None
        if output_directory is not None and group.rank == 0:
            directory = stack.enter_context(open_run_directory(output_directory, resume))
            trainer = directory.load_trainer(trainer, device)
            if group.size > 1:  # the other ranks need no access to the directory
                group.broadcast((None if has_config else trainer.config, trainer.get_state()))
        elif output_directory is not None:
            saved_config, state = group.broadcast(None)
            trainer = trainer or Trainer(load_config(saved_config), device)
            trainer = match_stored_links(trainer, state[0], device)
            trainer.set_state(*state)
        trainer = trainer or Trainer(load_config(), device)
        trainer.group = group
        result = _run_phases(trainer, directory, progress_callback)
        if directory:
            result.save(directory.path, skip_existing=True)
        return result


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"The device {device} can't be used: {cause}.") from None


def _run_phases(
    trainer: Trainer, directory: RunDirectory | None, progress_callback: Callable[[float], object]
) -> TrainingResult:
    phases, last_save_time = trainer.phases, time.monotonic()
    step_counts = [phase.step_count if isinstance(phase, TrainPhase) else 0 for phase in phases]
    completed_steps, total_steps = sum(step_counts[: trainer.phase_index]), sum(step_counts)

    def report_steps(step_count: int) -> None:
        nonlocal completed_steps
        completed_steps += step_count
        if trainer.group.rank == 0:
            progress_callback(completed_steps / total_steps)

    with use_single_thread(trainer.config.observation == "state"), use_deterministic_tf32():
        while trainer.phase_index < len(phases):
            try:
                trainer.run_next_phase(report_steps)
            except DivergedError:
                note = f", and its last good checkpoint is in {directory.path}" if directory else ""
                raise InputError(
                    f"The loss is not finite, so the run has stopped{note}; try a lower"
                    " learning_rate or smaller rewards."
                ) from None
            is_due = time.monotonic() - last_save_time > CHECKPOINT_INTERVAL
            if directory and (is_due or trainer.phase_index == len(phases)):
                directory.save_checkpoint(trainer)
                last_save_time = time.monotonic()
    names = [p.agent for p in phases if isinstance(p, SnapshotPhase) and p.is_result]
    curves = pd.DataFrame(trainer.curves, columns=CURVE_COLUMNS)
    return TrainingResult({name: trainer.agents[name] for name in names}, curves)
