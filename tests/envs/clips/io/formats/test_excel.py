"""Tables in Excel workbooks."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hs_envs import InputError, load_clips

PATHS = np.array([[[1, 2], [3, 4]], [[5, 6.5], [np.nan, np.nan]]])


LONG_TABLE = pd.DataFrame(
    {
        "frame": [0, 0, 1, 1],
        "entity": ["007", "NA"] * 2,
        "x": PATHS[..., 0].ravel(),
        "y": PATHS[..., 1].ravel(),
    }
)


def test_each_sheet_with_a_table_is_a_clip(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="about")
        LONG_TABLE.to_excel(book, sheet_name="first", startrow=2, startcol=1)
        LONG_TABLE[:2].to_excel(book, sheet_name="02", index=False)
    clips = load_clips(path, 10)
    assert (clips.names.tolist(), clips[0].entities) == (["first", "02"], ("007", "NA"))
    assert_allclose(clips[0].positions, PATHS)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"book\.xlsx can't be read: it is truncated"):
        load_clips(path, 10)


@pytest.mark.parametrize("column", ["frame", "entity", "x", "y"])
def test_error_names_the_sheet_that_lacks_a_column(tmp_path, column):
    table = pd.DataFrame({"frame": [0, 1], "entity": "a", "x": [0, 1], "y": [2, 3]})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        table.to_excel(book, sheet_name="first", index=False)
        table.rename(columns={column: "typo"}).to_excel(book, sheet_name="second", index=False)
    with pytest.raises(InputError, match=f"sheet second has no column {column}"):
        load_clips(path, 10)


@pytest.mark.parametrize(
    "convert",
    [
        lambda elapsed: (datetime.datetime(2024, 5, 6, 9, 59, 59) + elapsed).time(),
        lambda elapsed: datetime.datetime(2024, 5, 6, 23, 59, 59) + elapsed,
        lambda elapsed: datetime.timedelta(hours=23, minutes=59, seconds=59) + elapsed,
    ],
    ids=["time", "datetime", "duration"],
)
def test_excel_time_cells_are_seconds_from_first_row(tmp_path, convert):
    book = openpyxl.Workbook()
    book.active.append(["time", "x", "y"])
    for index in range(4):
        book.active.append([convert(datetime.timedelta(seconds=index / 2)), index, 0])
    book.save(tmp_path / "book.xlsx")
    assert_allclose(load_clips(tmp_path / "book.xlsx").times, [0, 0.5, 1, 1.5])
