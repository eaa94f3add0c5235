"""Detection of formats, and the options that each accepts."""

import pytest

from hs_envs import InputError, load_clips
from hs_envs.clips.io.formats import registry
from hs_envs.clips.io.formats.detection import detect_format
from hs_envs.clips.io.options import ReadOptions


@pytest.mark.parametrize(
    "format_row",
    [
        lambda k, p: f"{p},{k},1,1,{300 * p + k},9,{300 * p + 40},50,1,2,3,4",
        lambda k, p: f"{p},{k},{300 * p + k},9,20,50,1,-1,-1,-1",
        lambda k, p: f"{k},{p},{300 * p + k},9,{300 * p + k + 20},59,1,-1,-1,-1",
        lambda k, p: f"{k},{p},{300 * p + k},9,1.5,0.5",
        lambda k, p: f"{k} {p} {300 * p + k} 9 20 50 7 3",
        lambda k, p: f"{k} {p} {300 * p + k} 9 20 50 7 3 1 1 1",
    ],
    ids=["12 columns", "id first", "corners", "velocities", "8 columns", "11 columns"],
)
def test_headerless_numbers_need_evidence_of_a_format(tmp_path, format_row):
    path = tmp_path / "tracks.txt"
    path.write_text("\n".join(format_row(k, p) for k in (1, 2, 3) for p in (1, 2)))
    with pytest.raises(InputError, match=r"no header.*by number"):
        load_clips(path, 10)


def test_column_numbers_override_format_detection(tmp_path):
    (path := tmp_path / "gt.txt").write_text("1,7,10,20,4,6,1,-1,-1,-1\n2,7,11,20,4,6,1,-1,-1,-1")
    assert load_clips(path, 10).positions.tolist() == [[12, 23], [13, 23]]
    columns = {"frame": 1, "entity": 2, "x": 3, "y": 4}
    assert load_clips(path, 10, columns=columns).positions.tolist() == [[10, 20], [11, 20]]


@pytest.mark.parametrize(
    "head",
    [
        b"frame_idx,track,x,y\n0,a,1,2\n",
        b"frame,entity,x,y,note\n0,track,1,2,frame_idx\n1,track,1,2,a.x\n",
        b"coords x y\nframe,entity,x,y\n0,a,1,2\n",
        b"scorer,frame,entity,x,y\nDLC,0,a,1,2\n",
    ],
)
def test_standard_table_is_not_detected_as_a_pose_file(tmp_path, head):
    (path := tmp_path / "tracks.csv").write_bytes(head)
    assert detect_format(path, ReadOptions()) is registry.DELIMITED


def test_columns_make_a_sleap_csv_a_standard_table(load_text):
    text = "track,frame_idx,a.x,a.y,b.x,b.y\nm,0,1,2,3,4\n"
    columns = {"entity": "track", "frame": "frame_idx", "x": "b.x", "y": "b.y"}
    assert load_text(text).positions.tolist() == [[2, 3]]
    assert load_text(text, columns=columns).positions.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("frame,x,y\n0,1,2", "min_confidence", 0),
        ("frame,x,y\n0,1,2", "body_part", "nose"),
        ("track,frame_idx,a.x,a.y\nm,0,1,2", "time_unit", "ms"),
        ("1,7,10,20,4,6,1,-1", "plane", "xy"),
    ],
)
def test_option_of_another_format_is_rejected(load_text, text, name, value):
    with pytest.raises(InputError, match=rf"{name} .* does not apply to .*tracks\.csv"):
        load_text(text, **{name: value})
