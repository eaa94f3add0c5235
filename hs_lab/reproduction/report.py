"""Writes the output directory of `hs reproduce`."""

import json
import math
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from hs_envs import Clips
from hs_envs.common.csv_io import encode_csv
from hs_envs.common.typing import PathLike
from hs_envs.simulation.paper_protocol import OBJECT_PAIRS, ROLES, compute_mean_speed
from hs_lab.output.directory import stage_directory
from hs_lab.reports import agent_figures, response_figures
from hs_lab.reports.html import encode_data_url, encode_figure_url, render_page
from hs_lab.reports.segments import VERTICAL_TOLERANCE, compute_vertical_fraction
from hs_lab.reproduction import field_figures, pipeline
from hs_lab.reproduction.claims import evaluate_claims
from hs_lab.reproduction.departures import DEPARTURES, summarize_departures
from hs_lab.reproduction.interactions import TABLE_1, InteractionResult
from hs_lab.reproduction.perception import (
    HO_THRESHOLD,
    HUMAN_RESPONSES,
    PerceptionResult,
    correlate_with_humans,
)
from hs_lab.reproduction.pipeline import ReproductionResult
from hs_lab.video.rendering import render_to_bytes
from hs_observers.models.gaussians import CLASSES
from hs_observers.models.space import COORDINATES

FORMAT_VERSION = 1
OUTPUT_FILES = (
    "clips.parquet", "physics.safetensors", "space.safetensors", "space.csv", "shares.csv",
    "population.parquet", "results.json", "report.html",
)  # fmt: skip
AGENT_FILES = tuple(f"agents/{role}.safetensors" for role in ROLES)
_PLOTTED_MODELS = {"space": "Our space", "literal_space": "Literal space", "planner": "Planner"}
_EXAMPLE_COUNTS = {"leave_block": 2, "block_object": 2} | dict.fromkeys(OBJECT_PAIRS, 1)


def save_report(
    result: ReproductionResult, output_directory: PathLike, overwrite: bool = False
) -> None:
    """Write all output files. `report.html` is written last, as the completion marker."""
    summary, proportions = summarize_result(result), result.perception.proportions["space"]
    with stage_directory(output_directory, "report.html", overwrite, "reproduce") as staging:
        if result.training:
            result.training.save(staging / "agents")
        result.clips.save(staging / "clips.parquet")
        result.population.save(staging / "population.parquet")
        result.space.physics_.save(staging / "physics.safetensors")
        result.space.save(staging / "space.safetensors")
        (staging / "space.csv").write_bytes(encode_csv(result.points))
        (staging / "shares.csv").write_bytes(encode_csv(proportions.reset_index().round(4)))
        (staging / "results.json").write_bytes(f"{json.dumps(summary, indent=2)}\n".encode())
        (staging / "report.html").write_bytes(_render_report(result, summary))


def summarize_result(result: ReproductionResult) -> dict[str, Any]:
    """Return the content of `results.json`."""
    network_error, baseline_error = result.physics_errors[["network", "steady"]].mean()
    classes = {}
    for name in CLASSES:
        mask = result.points["class"] == name
        classes[name] = {
            "clips": int(mask.sum()),
            "speed": compute_mean_speed(result.clips[mask]),
            **result.points[mask][list(COORDINATES)].mean().to_dict(),
        }
    return {
        "format_version": FORMAT_VERSION,
        "release": version("heider-simmel"),
        "seed": result.seed,
        "agents": "trained" if result.training else "zoo",
        "space_accuracy": result.accuracy,
        "population_space_accuracy": result.population_accuracy,
        "confusion": result.confusion.to_dict("index"),
        "classes": classes,
        "physics_error": network_error,
        "physics_baseline_error": baseline_error,
        "physics_error_ratio": network_error / baseline_error,
        "physics_folds": result.physics_errors.to_dict("records"),
        "escape_rates": result.escape_rates.to_dict("records"),
        "shares_correlation": {
            name: {selection: None if math.isnan(r) else r for selection, r in row.items()}
            for name, row in result.perception.correlations.to_dict("index").items()
        },
        "stimuli_without_class": int(result.perception.points["p_hh"].isna().sum()),
        "recipes": result.recipes.to_dict("records"),
        "departures": summarize_departures(result.recipes),
        "participant": {
            "held_out_correlation": correlate_with_humans(result.participant.held_out),
            "parameters": result.participant.parameters,
        },
        "claims": evaluate_claims(result),
        "interactivity_data": "public" if result.interactions.on_public_data else "rollouts",
        "interactivity_table": result.interactions.comparison.to_dict("records"),
    }


def _render_report(result: ReproductionResult, summary: dict[str, Any]) -> bytes:
    by_matchup = result.escape_rates.groupby(["leaver", "blocker"], sort=False)
    return render_page(
        "reproduction.html",
        results=summary,
        pipeline=pipeline,
        class_names=response_figures.CLASS_NAMES,
        examples=list(_render_examples(result)),
        space=encode_figure_url(response_figures.plot_space(result.points.dropna(), "Judged")),
        curves=encode_figure_url(agent_figures.plot_learning_curves(result.curves)),
        escape_rates=by_matchup["escape_rate"].agg(list).items(),
        interactions=_build_interaction_context(result.interactions),
        perception=_build_perception_context(result.perception),
        population_size=len(result.population),
        departure_names=DEPARTURES,
        participant=result.participant,
    )


def _build_perception_context(result: PerceptionResult) -> dict[str, Any]:
    tables = {"People": HUMAN_RESPONSES} | {
        label: result.proportions[key] for key, label in _PLOTTED_MODELS.items()
    }
    context: dict[str, Any] = {
        "proportions": encode_figure_url(response_figures.plot_class_proportions(tables)),
        "centroids": encode_figure_url(
            response_figures.plot_centroids(result.points.dropna(subset="p_hh"), "Judged")
        ),
        "tables": tables,
        "ho_threshold": HO_THRESHOLD,
        "vertical_tolerance": VERTICAL_TOLERANCE,
    }
    segment_tables = {"false_ho": result.false_ho_segments, "true_ho": result.true_ho_segments}
    for name, segments in segment_tables.items():
        url = encode_figure_url(response_figures.plot_segments(segments))
        context[name] = {"figure": url, "vertical_fraction": compute_vertical_fraction(segments)}
    return context


def _build_interaction_context(result: InteractionResult) -> dict[str, Any]:
    model, examples, synthetic = result.example_model, result.examples, result.synthetic
    return {
        "on_public_data": result.on_public_data,
        "frequencies": encode_figure_url(field_figures.plot_frequencies(result.models)),
        "fields": encode_figure_url(field_figures.plot_fields(result.models)),
        "parse": encode_figure_url(field_figures.plot_parse(model, examples)),
        "online": encode_figure_url(field_figures.plot_online_interactivity(model, examples)),
        "fold_count": result.fold_count,
        "paper": TABLE_1,
        "comparison": result.comparison.groupby("model", sort=False),
        "synthetic": {n: _encode_clip(synthetic, i, "gif") for i, n in enumerate(synthetic.names)},
    }


def _encode_clip(clips: Clips, index: int, file_format: str) -> str:
    return encode_data_url(render_to_bytes(clips[[index]], file_format), f"image/{file_format}")


def _render_examples(result: ReproductionResult) -> Iterator[dict[str, Any]]:
    """Yield the first clips of each scenario, whether or not they are classified correctly."""
    for scenario, count in _EXAMPLE_COUNTS.items():
        for index in np.flatnonzero(result.points["scenario"] == scenario)[:count]:
            yield result.points.iloc[index].to_dict() | {
                "animation": _encode_clip(result.clips, index, "gif"),
                "paths": _encode_clip(result.clips, index, "png"),
            }
