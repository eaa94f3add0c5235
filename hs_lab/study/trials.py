"""Converts sessions to tables of participants, trials and answers, and applies exclusion rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from hs_envs.common.errors import InputError, add_error_context
from hs_envs.common.typing import Array, FloatArray
from hs_envs.common.validation import make_value_error
from hs_lab.study.builder import Study
from hs_lab.study.responses import Session

_SESSION_COLUMNS = (
    "participant", "session", "started", "set", "slot", "prolific_study", "prolific_session",
    "simulated",
)  # fmt: skip
_TRIAL_COLUMNS = (
    "participant", "session", "index", "kind", "clip", "dropped_frames", "played", "hidden",
    "beeps", "viewings", "on_screen_keys", "min_seconds", "is_correct", "is_rated",
)  # fmt: skip
_TRIAL_DTYPES: dict[str, Any] = {
    "clip": object, "hidden": "boolean", "viewings": "Int64", "on_screen_keys": "boolean",
    "min_seconds": float, "is_correct": float, "is_rated": bool,
}  # fmt: skip
_ANSWER_COLUMNS = ("session", "index", "question", "answer", "seconds")
_MAX_START_LATENCY = 0.2  # seconds from a clip's start to the page's first reading of the keys


@dataclass(frozen=True)
class Trials:
    """A study's responses. Each table's `excluded` is the first rule that applies, or is empty.

    Attributes:
        participants: A row for each session.
        trials: A row for each clip that was shown, and for each session's end.
        answers: A row for each answer, with its trial's columns and, for `agent`, the `entity`.
        frame_ratings: For the task `hold`, by session and trial index, the ratings of shape
            (frames,). They are NaN where no key was held.
        simulated: Whether all sessions are simulated.
    """

    participants: pd.DataFrame
    trials: pd.DataFrame
    answers: pd.DataFrame
    frame_ratings: dict[tuple[str, int], FloatArray]
    simulated: bool

    @classmethod
    def from_sessions(cls, study: Study, sessions: Sequence[Session]) -> Self:
        """Validate `sessions` against `study`, tabulate them, and apply the study's rules."""
        manifest, questions, rules = study.stimuli.manifest, study.questions, study.rules
        lengths = manifest[["frames", "duration"]].T.to_dict("list")
        trial_rows, answer_rows, frame_ratings = [], [], {}
        for session in sessions:
            for record in session["records"]:
                key, answers = (session["session"], record["index"]), dict(record["answers"])
                with add_error_context(f"Session {key[0]}, trial {key[1]}"):
                    if record["kind"] != "end" and record["clip"] not in lengths:
                        raise InputError(f"The study has no clip {record['clip'][:40]}.")
                    _validate_answers(record, questions, study.spec["dots"])
                    if "hold" in questions and record["kind"] != "end":
                        ratings = _resample_ratings(record.get("hold"), *lengths[record["clip"]])
                        answers["hold"] = None if np.isnan(ratings).all() else np.nanmean(ratings)
                        frame_ratings[key] = ratings
                answer_rows += [(*key, q, a, record["seconds"].get(q)) for q, a in answers.items()]
                trial_rows.append(_create_trial_row(session, record, answers))
        trials = pd.DataFrame(trial_rows, columns=_TRIAL_COLUMNS).astype(_TRIAL_DTYPES)
        trials = trials.join(manifest[["condition", "frames"]], on="clip")
        trials["excluded"] = _find_first_rule(
            hidden=trials["hidden"].fillna(False) & rules.hidden,
            dropped_frames=trials["dropped_frames"] > rules.dropped_frames * trials["frames"],
            fastest=(trials["min_seconds"] < rules.fastest) & (trials["kind"] != "end"),
        )
        participants = _tabulate_participants(sessions, trials, study)
        session_rule = trials["session"].map(participants.set_index("session")["excluded"])
        trials["excluded"] = session_rule.where(session_rule != "", trials["excluded"])
        table = _tabulate_answers(answer_rows, trials, study)
        return cls(participants, trials, table, frame_ratings, all(participants["simulated"]))

    @property
    def included_answers(self) -> pd.DataFrame:
        """The rows of `answers` that are analysed: non-empty answers in included test trials."""
        is_included = (self.answers["excluded"] == "") & (self.answers["kind"] == "trial")
        return self.answers[is_included & self.answers["answer"].notna()]

    def count_exclusions(self) -> pd.Series[int]:
        """Return the number of test trials for each value of `excluded`."""
        return self.trials["excluded"][self.trials["kind"] == "trial"].value_counts()


def _create_trial_row(session: Session, record: dict[str, Any], answers: dict[str, Any]) -> Any:
    # Without a log of keys, as in a study with no hold task, any answer counts as a rating.
    rating_names = ["hold"] if record.get("hold") else answers
    is_catch = record["kind"] == "catch"
    return record | {
        "participant": session["participant"],
        "session": session["session"],
        "beeps": len(record["beeps"]) if isinstance(record.get("beeps"), list) else None,
        "min_seconds": min(record["seconds"].values(), default=None),
        "is_correct": answers.get("catch", "") == record.get("wanted") if is_catch else None,
        "is_rated": any(answers.get(name) is not None for name in rating_names),
    }


def _validate_answers(record: Mapping[str, Any], questions: Mapping[str, Any], dots: Any) -> None:
    for name, answer in record["answers"].items():
        match question := questions.get(name, {"kind": "text"} if name == "catch" else {}):
            case {"kind": _} if answer is None:
                continue
            case {"kind": "choice"}:
                is_valid = answer in question["options"]
            case {"kind": "agent"}:
                is_valid = answer in [dot["label"] for dot in dots.get(record.get("clip", ""), ())]
            case {"kind": "slider", "range": [minimum, maximum]}:
                is_valid = type(answer) in (int, float) and minimum <= answer <= maximum
            case _:
                is_valid = question.get("kind") == "text" and isinstance(answer, str)
        if not is_valid:
            raise make_value_error(f"answers.{name[:40]}", "an answer the study offers", answer)


def _resample_ratings(events: Any, frame_count: float, duration: float) -> FloatArray:
    """Convert `events`, a (time, rating) for each key change, to the rating at each mid-frame."""
    try:
        times, ratings = np.array([(-np.inf, None), *events], float).T
    except TypeError, ValueError:
        raise make_value_error("hold", "a list of [time, rating] pairs", events) from None
    if not np.isin(ratings[~np.isnan(ratings)], (0, 0.5, 1)).all():
        raise make_value_error("Each rating in hold", "0, 0.5 or 1", events)
    if len(times) > 1 and times[1] <= _MAX_START_LATENCY:
        times[1] = 0  # the first entry is the initial state, which some pages timestamp late
    midpoints = (np.arange(frame_count) + 0.5) * duration / frame_count
    return np.asarray(ratings[np.searchsorted(times, midpoints, "right") - 1])


def _find_first_rule(**masks: Any) -> Array:
    """Return for each row the name of the first mask that is true, or the empty string."""
    return np.select([np.asarray(mask, bool) for mask in masks.values()], list(masks), "")


def _tabulate_participants(
    sessions: Sequence[Session], trials: pd.DataFrame, study: Study
) -> pd.DataFrame:
    table = pd.DataFrame(sessions, columns=_SESSION_COLUMNS).set_index("session", drop=False)
    test_trials, rules = trials[trials["kind"] == "trial"], study.rules
    is_included = (test_trials["excluded"] == "").groupby(test_trials["session"])
    table["finished"] = table.index.isin(trials["session"][trials["kind"] == "end"])
    table["trials"] = is_included.size().reindex(table.index, fill_value=0)
    set_sizes = {spec["number"]: len(spec["trials"]) for spec in study.spec["sets"]}
    expected_count = table["set"].map(set_sizes).where(table["finished"], table["trials"])
    table["lost_trials"] = 1 - is_included.sum().reindex(table.index, fill_value=0) / expected_count
    table["catch"] = trials.groupby("session")["is_correct"].mean()
    is_simulated_among_real = table["simulated"] & (not table["simulated"].all())
    has_trials = (table["trials"] > 0) & ~is_simulated_among_real
    table["excluded"] = _find_first_rule(
        simulated=is_simulated_among_real,
        participants=table["participant"].isin(rules.participants),
        unfinished=~table["finished"] & rules.unfinished,
        repeat=has_trials.groupby(table["participant"]).cumsum() > has_trials,
        no_ratings=~table.index.isin(test_trials["session"][test_trials["is_rated"]]),
        catch=table["catch"] < rules.catch,
        lost_trials=table["lost_trials"] > rules.lost_trials,
    )
    return table.reset_index(drop=True)


def _tabulate_answers(rows: Sequence[Any], trials: pd.DataFrame, study: Study) -> pd.DataFrame:
    """Join each answer with its trial, its clip's factor levels and any chosen entity."""
    stimuli, keys = study.stimuli, ["clip", "question", "answer"]
    table = trials.drop(columns=["min_seconds", "is_correct", "is_rated", "frames"])
    table = table.merge(pd.DataFrame(rows, columns=_ANSWER_COLUMNS)).astype({"answer": object})
    entities = stimuli.entities.assign(question="agent", answer=stimuli.labels.astype(object))
    table = table.merge(entities[[*keys, "entity"]].drop_duplicates(keys), "left", keys)
    return table.join(stimuli.manifest[stimuli.factors], on="clip", suffixes=("", "_level"))
