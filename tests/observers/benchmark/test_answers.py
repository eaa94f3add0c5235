"""The scoring of direct answers and of missing answers."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hs_observers
from hs_envs import InputError
from hs_observers import run_benchmark
from hs_observers.benchmark.evaluators import ObserverEvaluator, PredictionsEvaluator
from hs_observers.benchmark.predictions import Predictions
from hs_observers.benchmark.runner import load_suites
from hs_observers.benchmark.study_suites import read_suite, write_suite
from hs_observers.benchmark.tasks import Task

CLASSES = np.array(["friendly", "neutral", "adversarial"])
CLIP_COUNT = 30

pytestmark = pytest.mark.usefixtures("constant_baseline_only")


def get_index(clip):
    return round(clip.positions[0, 0, 0])


def save_predictions(task, path, predict):
    pd.DataFrame([{"clip": c.name} | predict(c) for c in task.clips]).to_csv(path, index=False)
    return path


def score_plugin_and_file(directory, predict):
    """Return the results on PHASE of `predict` as a plug-in, and as a predictions file."""
    (task,) = load_suites("phase", directory)["phase-v0"]
    path = save_predictions(task, directory / "model.csv", predict)
    return run_benchmark([predict], "phase", predictions=[path], data=directory).results[:2]


def evaluate_file(directory, create_row):
    """Evaluate a predictions file on PHASE. `create_row` maps a clip's true class to its row."""
    (task,) = load_suites("phase", directory)["phase-v0"]
    path = directory / "model.csv"
    save_predictions(task, path, lambda clip: create_row(CLASSES[get_index(clip) % 3]))
    return task, PredictionsEvaluator(Predictions(path)).evaluate(task)


@pytest.mark.parametrize(
    "template", ["{}", "is_{}", "Pred {}", "{} (%)", "p{}", "log_prob_{}", "Probability of {}"]
)
@pytest.mark.parametrize("value_type", [int, bool])
def test_class_columns_with_other_affixes_or_booleans_are_direct_answers(
    public_data, template, value_type
):
    def create_row(truth):
        answer = "friendly" if truth == "neutral" else "neutral"
        row = {template.format(name): value_type(name == answer) for name in CLASSES}
        return row | {"length": len(truth)}

    task, evaluation = evaluate_file(public_data, create_row)
    expected = np.where(task.truth == "neutral", "friendly", "neutral")
    assert (evaluation.method, list(evaluation.answers)) == ("as it is", list(expected))


def test_word_with_markdown_emphasis_is_a_direct_answer(public_data):
    _, evaluation = evaluate_file(public_data, lambda c: {"reply": "**Neutral**", "size": len(c)})
    assert set(evaluation.answers) == {"neutral"}


@pytest.mark.parametrize(
    ("create_row", "message"),
    [
        (lambda truth: {f"loss_{name}": int(name != truth) for name in CLASSES}, "p_CLASS"),
        (lambda truth: {"label": truth, "guess": "neutral"}, "label and guess each hold answers"),
    ],
)
def test_ambiguous_answer_columns_are_rejected(public_data, create_row, message):
    with pytest.raises(InputError, match=message):
        evaluate_file(public_data, create_row)


@pytest.mark.parametrize(
    "encode",
    [
        lambda answer: {name: float(name == answer) for name in CLASSES},
        lambda answer: {f"P_{name.upper()}": float(name == answer) for name in CLASSES},
        lambda answer: {f"{name.title()} prob": -1 - (name != answer) for name in CLASSES},
        lambda answer: {"answer": answer},
        lambda answer: {
            "Relation": f" {answer.title()}.",
            "confidence": len(answer),
            "by": "a model",
        },
    ],
)
@pytest.mark.parametrize("correct_count", [0, 12, CLIP_COUNT])
def test_strings_and_class_columns_are_scored_without_readout(public_data, encode, correct_count):
    def predict(clip):
        return encode(CLASSES[(get_index(clip) + (get_index(clip) >= correct_count)) % 3])

    results = score_plugin_and_file(public_data, predict)
    assert results["note"].tolist() == ["as it is"] * 2
    assert results["score"].tolist() == pytest.approx([correct_count / CLIP_COUNT] * 2)


@pytest.mark.parametrize(
    ("predict", "cause"),
    [
        (lambda clip: {"friendly": get_index(clip), "neutral": 1}, "but not adversarial"),
        (lambda clip: {"word": ["friendly", "hostile"][get_index(clip) % 2]}, "'hostile'"),
        (lambda clip: {"prediction": get_index(clip) % 3}, "one of ['friendly'"),
        (lambda clip: {"a": "friendly", "b": "neutral"}, "a and b each hold answers"),
        (lambda clip: dict.fromkeys(CLASSES, 0), "30 with a tie"),
        (lambda clip: {"speed": np.nan}, "empty"),
    ],
)
def test_invalid_answers_get_no_score_and_a_cause(public_data, predict, cause):
    results = score_plugin_and_file(public_data, predict)
    assert results["score"].isna().all()
    assert all(cause in note for note in results["note"])


def test_class_absent_from_truth_is_a_valid_answer(public_data):
    votes = pd.read_csv(public_data / "phase/votes.csv")
    votes.assign(neutral=0).to_csv(public_data / "phase/votes.csv", index=False)
    results = score_plugin_and_file(
        public_data, lambda c: {"friendly": 1, "neutral": 2, "adversarial": 0}
    )
    assert results["score"].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("kind", "topic", "outputs"),
    [
        ("label", "interaction", ["No", "YES"]),
        ("label", "own", [False, True]),
        ("label", "interaction", [{"Interacting": 0}, {"Interacting": 1}]),
        ("entity", "agent", [["Agent", "object"], ["object", "agent"]]),
        ("entity", "agent", [{"Agent": [0.9, 0.2]}, {"Agent": [0.1, 0.2]}]),
        ("entity", "goal", [{"goal": ["Leave", "block"]}, {"goal": ["none", "LEAVE"]}]),
        ("entity", "goal", [{"leaver": 0}, {"leaver": 1}]),
    ],
)
def test_incorrect_labels_and_roles_are_not_remapped(clips, kind, topic, outputs):
    indices = np.arange(CLIP_COUNT)
    task = Task("", topic, kind, clips, indices % 2 == 0, indices % 5)
    evaluator = ObserverEvaluator(hs_observers.load(lambda clip: outputs[get_index(clip) % 2]))
    answers, method, _ = evaluator.evaluate(task)
    assert (answers.tolist(), method) == ((indices % 2).tolist(), "as it is")


def test_entity_rows_give_clip_answer_only_if_they_agree(clips, tmp_path):
    rows = {"clip": clips.names.repeat(2), "entity": clips.entities}
    pd.DataFrame(rows).assign(answer=["hh"] + ["OO"] * 59).to_csv(tmp_path / "p.csv", index=False)
    truth = np.array(["hh", "oo"] * 15, object)
    task = Task("", "class", "class", clips, truth, np.zeros(CLIP_COUNT, int))
    answers = PredictionsEvaluator(Predictions(tmp_path / "p.csv")).evaluate(task).answers
    assert answers.tolist() == [""] + ["oo"] * 29


def test_missing_answers_are_counted_by_cause(public_data, caplog):
    (task,) = load_suites("phase", public_data)["phase-v0"]
    table = pd.DataFrame(1.0 * (task.truth[:, None] == CLASSES), task.clips.names, CLASSES)
    table.iloc[0], table.iloc[1:3] = 0.5, np.nan
    table[:-3].to_csv(path := public_data / "model.csv", index_label="clip")
    result = run_benchmark([], "phase", predictions=path, data=public_data)
    result.raise_if_empty()
    expected = (
        "No answer for 6 of 30 clips: 3 with no row in the predictions file, 2 with an empty or NaN"
        " score, 1 with a tie for the highest score."
    )
    assert result.results.loc[0, ["score", "missing"]].tolist() == [pytest.approx(0.8), expected]
    assert expected in caplog.text


def test_raise_if_empty_names_each_observers_error(public_data):
    observers = {"broken": lambda clip: 1 / 0, "silent": lambda clip: {"interactivity": None}}
    result = run_benchmark(observers, "chases", data=public_data)
    with pytest.raises(InputError, match=r"broken: ZeroDivisionError.*silent: No answer for 30 of"):
        result.raise_if_empty()


def test_chase_suite_needs_only_documented_columns_and_keeps_observer_names(public_data, hs):
    Path("instances.py").write_text(
        "class P:\n"
        "    def __call__(self, clip): return {'interactivity': clip.positions[0, 0, 0]}\n"
        "first, second = P(), P()\n"
    )
    (task,) = load_suites("chases", public_data)["chases-v0"]
    for directory in "phase", "psyanim":
        save_predictions(task, f"{directory}/m.csv", lambda c: {"interactivity": -get_index(c)})
    names = ["instances:first", "instances:second", "phase/m.csv", "psyanim/m.csv"]
    options = "--observer {} --observer {} --predictions {} --predictions {}".format(*names)
    results = pd.read_csv(
        io.StringIO(hs(f"benchmark --suite chases --data . --only {options}").out)
    )
    assert results["observer"][:4].tolist() == names
    assert results["score"][:4].tolist() == pytest.approx([1, 1, -1, -1])
    assert results["ceiling"].isna().all()


def test_study_suite_anonymizes_raters_and_scores_strings_without_readout(clips, tmp_path):
    rows = []
    for offset, participant in enumerate(["secret-z", "secret-a", "secret-m"]):
        for index, name in enumerate(clips.names):
            rows += [(participant, name, "alive", "alive", index + 40 * offset)]
            rows += [
                (participant, name, "mood", w, 1.0 * (w == CLASSES[index % 3])) for w in CLASSES
            ]
    values = pd.DataFrame(rows, columns=["participant", "clip", "question", "measure", "value"])
    measures = dict.fromkeys(zip(values["question"], values["measure"], strict=True))
    write_suite(tmp_path, values, measures, simulated=False)
    assert not any("secret" in path.read_text() for path in tmp_path.iterdir())
    assert pd.read_csv(tmp_path / "ratings.csv")["rater"].unique().tolist() == [1, 2, 3]
    clips.save(tmp_path / "clips.parquet")
    assert read_suite(tmp_path)[1][0].ceiling == pytest.approx(1)

    def predict_wrong_class(clip):
        return CLASSES[(get_index(clip) + 1) % 3]

    results = run_benchmark([predict_wrong_class], tmp_path).results
    scores = results.query("observer != 'guess' & task != 'alive'")["score"]
    assert scores.tolist() == [0.25] * 3  # the AUC with no hit, and false alarms on half
