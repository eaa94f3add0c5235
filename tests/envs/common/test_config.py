import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hs_envs import Entity, InputError, Link, Scenario

ENTITIES = [Entity("ball")]


@given(st.floats())
def test_float_field_accepts_exactly_its_declared_range(value):
    if 0 <= value <= 1:
        assert Scenario("test", ENTITIES, restitution=value).restitution == value
    else:
        with pytest.raises(InputError, match=r"^restitution must be a number .*, got "):
            Scenario("test", ENTITIES, restitution=value)


def test_numpy_scalars_become_builtin_types():
    link = Link(np.int64(0), 1, period=np.int32(4), length=np.float32(2.5), slack=np.True_)
    values = link.first, link.period, link.length, link.slack
    assert values == (0, 4, 2.5, True)
    assert list(map(type, values)) == [int, float, float, bool]


@pytest.mark.parametrize("value", ["3", True, math.inf, Fraction(1, 10), 0, [3], object()])
def test_optional_field_error_names_field_and_value(value):
    with pytest.raises(InputError, match=r"^length must be a number") as error:
        Link(0, 1, length=value)
    assert f"got {value!r}" in str(error.value)


@pytest.mark.parametrize("value", [Fraction(1, 4), np.longdouble(0.25)])
def test_any_real_number_becomes_a_float(value):
    restitution = Scenario("test", ENTITIES, restitution=value).restitution
    assert (restitution, type(restitution)) == (0.25, float)


@pytest.mark.parametrize("field", ["subtlety", "start_heading"])
@pytest.mark.parametrize("value", [10**400, Fraction(10**400)], ids=["int", "Fraction"])
def test_number_beyond_float_range_raises_input_error(field, value):
    with pytest.raises(InputError, match=f"^{field} must be"):
        Entity("ball", **{field: value})
