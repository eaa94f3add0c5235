"""Writes the output files of `hs arena`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hs_envs.common.csv_io import encode_csv
from hs_lab.output.directory import stage_directory

if TYPE_CHECKING:
    from hs_agents.evaluation.exploitability import ExploitabilityResult

FORMAT_VERSION = 1
CROSS_PLAY_FILES = ("cross_play.csv", "cross_play.png")
EXPLOIT_FILES = ("attacks.csv", "exploitability.json")  # besides each role's best response


def save_cross_play(table: pd.DataFrame, output_directory: Path, overwrite: bool) -> None:
    """Write `CROSS_PLAY_FILES` for `table`, a result of `hs_agents.cross_play`."""
    from hs_lab.reports import agent_figures, html  # imports Matplotlib

    figure = agent_figures.plot_cross_play(table)
    with stage_directory(output_directory, overwrite=overwrite) as staging:
        (staging / "cross_play.csv").write_bytes(encode_csv(table))
        (staging / "cross_play.png").write_bytes(html.encode_png(figure))


def save_exploitability(
    result: ExploitabilityResult,
    policies: Mapping[str, str],
    budget: float,
    output_directory: Path,
    overwrite: bool,
) -> None:
    """Write `EXPLOIT_FILES` and the best responses of `hs_agents.exploit(policies, budget=...)`."""
    content = {"format_version": FORMAT_VERSION, "policies": policies, "budget": budget}
    content |= {"exploitability": result.exploitability, "low": result.low, "high": result.high}
    with stage_directory(output_directory, overwrite=overwrite) as staging:
        for role, agent in result.best_responses.items():
            agent.save(staging / f"best-{role}.safetensors")
        (staging / "attacks.csv").write_bytes(encode_csv(result.candidates))
        (staging / "exploitability.json").write_bytes(f"{json.dumps(content, indent=2)}\n".encode())
