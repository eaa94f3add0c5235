"""The papers' claims, each with a decision rule that is applied to the results of a run."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from hs_envs.simulation.paper_protocol import OBJECT_PAIRS
from hs_lab.reports.segments import VERTICAL_TOLERANCE, compute_vertical_fraction
from hs_lab.reproduction.interactions import InteractionResult
from hs_lab.reproduction.perception import HO_THRESHOLD, PerceptionResult
from hs_lab.reproduction.pipeline import ReproductionResult
from hs_lab.stimuli.paper import ACT_EVERY_BY_CONDITION
from hs_lab.study.statistics import compute_correlation

_MIN_R_DIFFERENCE = 0.02
_NEEDS_PARTICIPANTS, _NEEDS_DATA = "It needs participants", "It needs HS_DATA"


class Verdict(NamedTuple):
    """The outcome for one claim.

    Attributes:
        claim: The claim, whose text identifies it in `results.json`.
        rule: The condition under which it is reproduced, or the reason why it is not testable.
        is_reproduced: None if the claim is not testable.
        evidence: The measured values, as text.
    """

    claim: str
    rule: str
    is_reproduced: bool | None = None
    evidence: str = "None"


def evaluate_claims(result: ReproductionResult) -> list[dict[str, int | str]]:
    """Return the verdict on each claim, with the keys of `results.json`."""
    interactions = result.interactions
    verdicts = {
        2019: [*_evaluate_space_claims(result), *_evaluate_human_claims(result.perception)],
        2018: [*_evaluate_table_claims(interactions), *_evaluate_field_claims(interactions)],
    }
    statuses = {True: "reproduced", False: "not reproduced", None: "not testable"}
    return [
        {"paper": year, "claim": claim, "status": statuses[outcome], "rule": rule, "ours": evidence}
        for year in verdicts
        for claim, rule, outcome, evidence in verdicts[year]
    ]


def _format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:.2f}" for value in values)


def _evaluate_space_claims(result: ReproductionResult) -> Iterator[Verdict]:
    points, escape_rates = result.perception.points, result.escape_rates.query("act_every == 1")
    rates = escape_rates.set_index(["leaver", "blocker"])["escape_rate"]
    random_rate, trained_rate = rates["trained", "random"], rates["trained", "trained"]
    yield Verdict(
        "A2C learns to leave and to block",
        "The escape rate is 0.9 or more against a random blocker, and over 0.05 lower against a"
        " trained one",
        random_rate >= 0.9 and trained_rate < random_rate - 0.05,
        f"{random_rate:.2f} and {trained_rate:.2f}",
    )
    yield Verdict(
        "The space parts the three classes", "Held-out accuracy is 0.8 or more",
        result.accuracy >= 0.8, f"{result.accuracy:.3f}",
    )  # fmt: skip
    is_hh, by_condition = points["class"] == "hh", points.groupby("condition")
    by_class = points[~(is_hh & (points["animacy"] < 1))].groupby("class")
    for axis in "violation", "intention":
        means = by_class[axis].mean()[["hh", "ho", "oo"]]
        yield Verdict(
            f"Two agents show the most {axis}, and two objects the least (Fig. 6)",
            "The means are in that order", means.is_monotonic_decreasing, _format_values(means),
        )  # fmt: skip
    for axis in "violation", "intention":
        r = compute_correlation(np.log(points["animacy"][is_hh]), points[axis][is_hh])
        means = by_condition[axis].mean()[list(ACT_EVERY_BY_CONDITION)]
        yield Verdict(
            f"With less animacy there is less {axis} (Fig. 7)",
            "Over the clips of two agents, r with log animacy is above 0.1", r > 0.1,
            f"r = {r:.2f}; from 7% to 100%: {_format_values(means)}",
        )  # fmt: skip
    for pair, axis in ("rod", "intention"), ("spring", "violation"):
        means = by_condition[axis].mean()[list(OBJECT_PAIRS)]
        yield Verdict(
            f"Of the object pairs, the {pair} shows the most {axis} (Fig. 7)",
            "Its mean is the highest", means.idxmax() == pair,
            ", ".join(f"{name} {mean:.3g}" for name, mean in means.items()),
        )  # fmt: skip
    space_r, labels_r = result.perception.correlations["all"][["space", "labels"]]
    yield Verdict(
        "The space accounts for people's answers by condition (Fig. 5 and 7)",
        "Its 30 proportions correlate with the human ones more than the true labels do",
        space_r > labels_r, f"{space_r:.3f} against {labels_r:.3f}",
    )  # fmt: skip
    fraction = compute_vertical_fraction(result.perception.true_ho_segments)
    yield Verdict(
        "An agent and an object differ in intention, and little in violation (Fig. 8)",
        f"With the true roles, a third or more of the segments are within {VERTICAL_TOLERANCE}° of"
        " 90°, which is twice the chance level", fraction >= 1 / 3, f"{fraction:.0%}",
    )  # fmt: skip


def _evaluate_human_claims(result: PerceptionResult) -> Iterator[Verdict]:
    points, p_oo = result.points, result.proportions["space"]["oo"][list(OBJECT_PAIRS)]
    p_true = [points[f"p_{name}"][points["class"] == name].mean() for name in ("hh", "ho", "oo")]
    hh_points = points[points["class"] == "hh"]
    ho_counts = points["class"][points["p_ho"] > HO_THRESHOLD].value_counts()
    fraction = compute_vertical_fraction(result.false_ho_segments)
    for claim, evidence in {
        "People mostly name the true class": f"gives it {_format_values(p_true)}",
        "They answer “two people” more with more animacy (r = .42)": (
            f"has r = {compute_correlation(hh_points['animacy'], hh_points['p_hh']):.2f}"
        ),
        "They answer “two objects” most for collisions and least for rods": (
            f"does so most for {p_oo.idxmax()} and least for {p_oo.idxmin()}"
        ),
        "Over 40% take 201 clips of two agents, and 15 of two objects, for one of each": (
            f"does so for {ho_counts.get('hh', 0)} and {ho_counts.get('oo', 0)}"
        ),
        "The roles that they then give make upright segments (Fig. 8)": (
            f"has {fraction:.0%} vertical segments, with the planner's roles"
        ),
    }.items():
        yield Verdict(claim, _NEEDS_PARTICIPANTS, evidence=f"The space {evidence}")
    yield Verdict(
        "The space predicts answers for single clips as well as other people do (r = .748 and"
        " .728)",
        "Those clips and responses are not public",
    )


def _evaluate_table_claims(result: InteractionResult) -> Iterator[Verdict]:
    """Evaluate the claims of Table 1 with `cif-paper`, the model that follows the paper's text."""
    r = result.comparison.query("model == 'cif-paper'").set_index("variant")["r"]
    r_15, r_5, rule = r["15 fields"], r["5 fields"], f"r is higher by {_MIN_R_DIFFERENCE}"
    verdicts = [
        Verdict(
            "Interactive fields fit people's ratings (r = .921)", "r is 0.9 or more",
            r_15 >= 0.9, f"{r_15:.3f}",
        ),
        *(
            Verdict(
                f"The hierarchy fits them better than {name} (Table 1)", rule,
                r_15 - r[variant] >= _MIN_R_DIFFERENCE, f"{r_15:.3f} against {r[variant]:.3f}",
            )
            for name, variant in (("an HMM", "HMM"), ("one field", "One field"))
        ),
        Verdict(
            "The fit grows from 5 fields to 15 (Table 1)", rule,
            r_15 - r_5 >= _MIN_R_DIFFERENCE, f"{r_5:.3f} to {r_15:.3f}",
        ),
    ]  # fmt: skip
    for verdict in verdicts:
        if result.on_public_data:
            yield verdict._replace(rule=f"On the public chases, {verdict.rule}")
        else:
            yield Verdict(verdict.claim, _NEEDS_DATA, None, f"On rollouts, {verdict.evidence}")


def _evaluate_field_claims(result: InteractionResult) -> Iterator[Verdict]:
    claims = (
        "Fields are unevenly used: the commonest 10 of 15 hold 83.8% (Fig. 5)",
        "Those of the 1944 film are more evenly used (Fig. 5)",
        "A model of real people finds most of the film interactive (Fig. 7)",
        "A model of the film fits people's ratings worse (r = .640)",
    )
    if transfer := result.transfer:
        walking, film = (float(np.sort(m.chain_.start)[-10:].sum()) for m in result.models.values())
        walking_r, film_r = transfer["walking_r"], transfer["film_r"]
        fraction = transfer["interactive_scene_fraction"]
        outcomes = (
            ("For walking groups it is 75% or more", walking >= 0.75, f"{walking:.1%}"),
            ("That percentage is lower for the film", film < walking, f"{film:.1%}"),
            (
                "The model of walking groups scores over half of the scenes above 0.5",
                fraction > 0.5, f"{fraction:.0%}",
            ),
            (
                f"On the chases, r is {_MIN_R_DIFFERENCE} below that of the walking groups' model",
                walking_r - film_r >= _MIN_R_DIFFERENCE, f"{film_r:.3f} against {walking_r:.3f}",
            ),
        )  # fmt: skip
        yield from (Verdict(c, *outcome) for c, outcome in zip(claims, outcomes, strict=True))
    else:
        yield from (Verdict(claim, _NEEDS_DATA) for claim in claims)
    yield Verdict(
        "Fields show approaching, following and orbiting (Fig. 6)",
        "It is a qualitative interpretation", evidence="See the figure",
    )  # fmt: skip
    yield Verdict(
        "The model follows people's ratings from moment to moment (Fig. 9)",
        "Those videos and ratings are not public",
    )
    yield Verdict("People tell real pairs from swapped ones (0.75 and 0.34)", _NEEDS_PARTICIPANTS)
    yield Verdict(
        "They tell synthetic interactions from others (0.85 and 0.15), as the model does (r = .94)",
        _NEEDS_PARTICIPANTS,
        evidence=f"The model scores its own samples {_format_values(result.synthetic_scores)}",
    )
