"""The suites that are built from the public data."""

import pandas as pd
import pytest

from hs_envs import InputError
from hs_observers.benchmark.runner import load_suites


def test_public_suites_have_expected_sizes_and_ceilings(data):
    suites = load_suites(["chases", "phase", "walking", "charades"], data)
    tasks = [task for suite in suites.values() for task in suite]
    assert [len(task.test_indices) for task in tasks] == [84, 50, 2 * 418, 723, 2 * 352]
    assert tasks[0].ceiling == pytest.approx(0.998**0.5, abs=0.001)
    assert 0.75 < tasks[1].ceiling <= 0.84  # the plurality answer has 83% of the votes


@pytest.mark.parametrize(
    ("suite", "name", "edit", "cause"),
    [
        ("chases", "psyanim/ratings", lambda t: t[2:], "no mean_rating for 2 of 30 clips"),
        (
            "chases",
            "psyanim/conditions",
            lambda t: t.drop(columns="subtlety").assign(x=1),
            "subtlety",
        ),
        ("phase", "phase/votes", lambda t: t.drop(columns="neutral"), "lacks the column neutral"),
        ("phase", "phase/votes", lambda t: pd.concat([t, t[:1]]), "two rows for c0"),
    ],
)
def test_incomplete_public_tables_raise_input_error(public_data, suite, name, edit, cause):
    edit(pd.read_csv(path := public_data / f"{name}.csv")).to_csv(path, index=False)
    with pytest.raises(InputError, match=cause):
        load_suites(suite, public_data)
