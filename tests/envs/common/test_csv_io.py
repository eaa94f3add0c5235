"""Decoding of text, and escaping of formulas in CSV."""

import numpy as np
import pandas as pd
import pytest

from hs_envs import InputError
from hs_envs.common.csv_io import decode_text, encode_csv


def test_binary_content_is_rejected():
    with pytest.raises(InputError, match="not text"):
        decode_text(b"\x81\x8d\xff")


def test_spreadsheet_formulas_are_escaped():
    table = pd.DataFrame({"clip": ["=1+1", "@a", "-1", "b"], "x": [-1.5, np.nan, 0, 1]})
    assert encode_csv(table) == b"clip,x\n'=1+1,-1.5\n'@a,\n-1,0\nb,1\n"
