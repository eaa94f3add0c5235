"""Simulates responses, so that an analysis can be tested before data collection."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from hs_envs.common.typing import PathLike
from hs_envs.common.validation import validate_int
from hs_lab.output.directory import stage_directory
from hs_lab.study.builder import Study
from hs_lab.study.responses import FORMAT_VERSION

_LAPSE_RATE = 0.2  # the fraction of answers that are uniformly random
_FILE = "simulated.jsonl"
_TIME = "1970-01-01T00:00:00.000Z"


def simulate_responses(
    study: Study, directory: PathLike, count: int = 30, seed: int = 0, overwrite: bool = False
) -> None:
    """Write simulated sessions to `simulated.jsonl`.

    Answers are sampled from observers' scores in the stimulus set: `class` from `space`, `agent`
    from `planner`, and `hold` and `yes_no` from `cif`. All other answers are uniformly random.

    Args:
        study: The built study.
        directory: The output directory.
        count: The number of participants.
        seed: The random seed.
        overwrite: Whether to accept a `directory` that is not empty.
    """
    validate_int("count", count, 1, 10_000)
    rng, spec = np.random.default_rng(seed), study.spec
    clip_scores: Any = study.stimuli.manifest.to_dict("index")
    entities = study.stimuli.entities.assign(label=study.stimuli.labels)
    p_agent: Any = entities.set_index(["clip", "label"]).to_dict().get("planner.p_agent", {})

    def sample_option(options: list[Any], unnormalized_weights: list[float]) -> Any:
        weights = np.nan_to_num(unnormalized_weights) + 1e-9
        probabilities = (1 - _LAPSE_RATE) * weights / weights.sum() + _LAPSE_RATE / len(options)
        return options[rng.choice(len(options), p=probabilities)]

    def sample_answer(question: Mapping[str, Any], clip: str) -> Any:
        scores, options = clip_scores.get(clip, {}), question["options"]
        p_yes = scores.get("cif.interactivity", 0.5)
        match question:
            case {"name": "class"}:
                return sample_option(options, [scores.get(f"space.p_{key}", 1) for key in options])
            case {"name": "agent"}:
                labels = [dot["label"] for dot in spec["dots"][clip]]
                return sample_option(labels, [p_agent.get((clip, label), 1) for label in labels])
            case {"name": "yes_no"}:
                return sample_option(options, [p_yes, 1 - p_yes])
            case {"name": "hold"}:
                times = np.arange(min(0.3, scores["duration"] / 2), scores["duration"]).tolist()
                return [(time, sample_option([1, 0], [p_yes, 1 - p_yes])) for time in times]
            case {"kind": "slider"}:
                return rng.uniform(*question["range"])
        return sample_option(options, [1] * len(options)) if options else "simulated"

    def create_record(index: int, clip: str) -> dict[str, Any]:
        """Return a trial's record or, if `clip` is empty, the end record."""
        answers: dict[str, Any] = {}
        for question in spec["questions"]:
            is_condition_met = question["only_if"].items() <= answers.items()
            if is_condition_met and question["when"] == ("clip" if clip else "end"):
                answers[question["name"]] = sample_answer(question, clip)
        playback = {"clip": clip, "dropped_frames": 0, "hidden": False, "played": 0, "viewings": 1}
        kind, hold = "trial" if clip else "end", answers.pop("hold", [])
        fields = {"index": index, "kind": kind, "time": _TIME, "answers": answers, "seconds": {}}
        return fields | (playback if clip else {}) | {"hold": hold}

    with stage_directory(directory, _FILE, overwrite) as path, (path / _FILE).open("w") as file:
        for slot in range(count):
            set_spec, session_id = spec["sets"][slot % len(spec["sets"])], rng.bytes(10).hex()
            session = {
                "format_version": FORMAT_VERSION,
                "study": spec["id"],
                "session": session_id,
                "participant": f"simulated-{session_id[:8]}",
                "simulated": True,
                "started": _TIME,
                "slot": slot,
                "set": set_spec["number"],
                "records": [create_record(*step) for step in enumerate([*set_spec["trials"], ""])],
            }
            print(json.dumps(session), file=file)
