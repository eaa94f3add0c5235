"""Tables in delimited text: dialects, headers, units and layouts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hs_envs import InputError, load_clips
from hs_envs.common.csv_io import decode_text

TABLE = """frame,entity,x,y
4,007,1.5,2
4,NA,3,4
5,007,,
5,NA,5,6.25
7,007,7,8
"""


GAP = [np.nan, np.nan]


POSITIONS = [[[1.5, 2], [3, 4]], [GAP, [5, 6.25]], [GAP, GAP], [[7, 8], GAP]]


PATHS = np.array([[[1, 2], [3, 4]], [[5, 6.5], [np.nan, np.nan]]])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.rstrip(),
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(",", " , "),
        TABLE.replace(",,", ",NaN,n/a"),
        TABLE.replace(",,", ",NaN,NaN").replace(",", "  "),
        TABLE.replace(",,", ",9,"),
        TABLE.replace(",,", ",inf,-Inf"),
        TABLE.replace(",,", ",inf,inf").replace(",", ";").replace(".", ","),
        TABLE.replace("x,y\n", "x,y\nIndex,Name,Left,Top\n# checked by hand\n\n,,(mm),(mm)\n"),
        TABLE.replace("x,y\n", "x,y\n-,,-,-\n"),
        "# " + TABLE.replace("x,y", "x_px,y_px"),
        TABLE.replace("frame,entity,x,y", '"Frame","ENTITY",X,Y'),
        TABLE.replace("\n", ",\n"),
        TABLE.replace("\n", "\n\n,,,\n \n"),
        TABLE.replace("7,007", "7,007."),
        "Walk, day 1\n\n" + TABLE,
        TABLE.replace("5,007,,\n", "") + "5,007,,\n",
    ],
)
def test_dialect_variants_give_the_same_clip(load_text, text):
    (clip,) = load_text(text)
    assert (clip.name, clip.entities, clip.fps) == ("tracks", ("007", "NA"), 10)
    assert clip.frames.tolist() == [4, 5, 6, 7]
    assert_array_equal(clip.positions, POSITIONS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("frame,entity,x,y\n", "no rows"),
        (TABLE.replace("frame", "step"), "no column frame"),
        (TABLE[:-5], "truncated"),
        (TABLE + "7,007,1,1\n", "two rows for 007 at frame 7"),
        (TABLE + "8.5,007,1,1\n", "an integer, got 8.5"),
        (TABLE + "8,,1,1\n", "entity has an empty cell"),
        (TABLE + ",NA,1,1\n", "frame has an empty cell"),
        (TABLE + "8,NA,left,1\n", "'left', which is not a number"),
        (TABLE + "inf,NA,1,1\n", "infinite"),
        (TABLE + '8,NA,"1,234",1\n', "decimals or thousands"),
        (TABLE + "9000000000,NA,1,1\n", "is one number wrong"),
        ("frame,entity,x,y,X\n0,a,1,2,3\n", "two columns named x"),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(load_text, text, message):
    with pytest.raises(InputError, match=rf"tracks\.csv can't be read: .*{message}"):
        load_text(text)


def test_names_that_differ_in_case_are_merged_unless_they_share_a_frame(load_text):
    assert load_text("frame,entity,x,y\n0,DOG,0,0\n1,dog,1,0\n2,dog,2,0")[0].entities == ("dog",)
    assert load_text("frame,entity,x,y\n0,A,0,0\n0,a,1,0")[0].entities == ("A", "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Müller", "é", "5 µm", "Ç€ñ"])
def test_excel_encodings_decode_exactly(load_text, encoding, name):
    assert decode_text(name.encode(encoding)) == name
    (clip,) = load_text(TABLE.replace("NA", name), encoding=encoding)
    assert clip.entities == ("007", name)
    assert_array_equal(clip.positions, POSITIONS)


def test_missing_frame_rate_is_rejected(load_text):
    with pytest.raises(InputError, match="--fps"):
        load_text(TABLE, fps=None)


def test_constant_frame_step_lowers_the_rate(load_text):
    clips = load_text("frame,entity,x,y\n0,a,0,0\n10,a,1,0\n30,a,3,0\n", fps=25)
    assert (clips.fps, clips.frames.tolist()) == (2.5, [0, 10, 20, 30])
    assert clips.scale == pytest.approx(2.5)


@pytest.mark.parametrize("columns", [["frame", "time"], ["time"]])
def test_rounded_times_give_the_frame_rate(load_text, columns):
    table = pd.DataFrame({"frame": range(91), "entity": "a", "x": 0, "y": 0})
    table["time"] = (table["frame"] / 30).round(3)
    clips = load_text(table[[*columns, "entity", "x", "y"]].to_csv(index=False), fps=None)
    assert clips.fps == 30
    assert_allclose(clips.times, table["frame"] / 30)


def test_repeated_timestamp_is_accepted_but_coarse_times_are_rejected(tmp_path):
    def load_times(times):
        rows = (f"{frame},a,{frame},0,{time}" for frame, time in enumerate(times))
        (tmp_path / "t.csv").write_text("\n".join(["frame,entity,x,y,time", *rows]))
        return load_clips(tmp_path / "t.csv")

    clips = load_times([0, 0.1, 0.1, *np.arange(3, 30) / 10])
    assert clips.fps == pytest.approx(10)
    assert clips.resample(10)[0].positions[:4, 0, 0] == pytest.approx([0, 2, 2.5, 3])
    with pytest.raises(InputError, match="too coarse"):
        load_times(np.arange(90) // 30)


@pytest.mark.parametrize(
    ("header", "values", "options"),
    [
        ("Elapsed [ms]", "0 250 500", {"columns": {"time": "Elapsed [ms]"}}),
        ("Elapsed (ms)", "0 250 500", {"columns": {"time": "elapsed"}}),
        ("stamp_us", "0 250000 500000", {"columns": {"time": "stamp_us"}}),
        ("timeMs", "0 250 500", {}),
        ("Time in milliseconds", "0 250 500", {}),
        ("time (µs)", "0 250000 500000", {}),
        ("time", "0 250 500", {"time_unit": "ms"}),
        ("time", "23:59:59.75 00:00:00 00:00:00.25", {}),
        ("time", "12:59:59.75PM 1:00:00PM 1:00:00.25PM", {}),
        ("time", "4:59.75 5:00 5:00.25", {}),
        ("time", "2024-12-31T23:59:59.75Z 2025-01-01T00:00:00Z 2025-01-01T01:00:00.25+01:00", {}),
    ],
)
def test_time_is_converted_to_seconds(load_text, header, values, options):
    rows = "".join(f"{value},{index},0\n" for index, value in enumerate(values.split()))
    clips = load_text(f"{header},x,y\n{rows}", None, **options)
    assert_allclose(clips.times, [0, 0.25, 0.5])
    assert clips.fps == 4


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,x,y\n0,0,0\n20,1,0\n40,2,0", {}, "0.05 frames a second.*--time-unit"),
        ("time,x,y\n0,0,0\n0.0005,1,0\n0.001,2,0", {}, "--time-unit"),
        ("time (ticks),x,y\n0,0,0\n1,1,0", {}, "unknown unit 'ticks'"),
        ("time (s),x,y\n0,0,0\n1,1,0", {"time_unit": "ms"}, "in s, but time_unit .* is ms"),
        ("time,x,y\n10:00,0,0\n10:01,1,0", {}, "hh:mm or mm:ss"),
        ("time,x,y\n1/2/2024 9:00:00,0,0\n2/2/2024 9:00:00,1,0", {}, "ambiguous dates"),
        ("time,x (px),y (cm)\n0,0,0\n1,1,0", {}, "mix the units cm and px"),
        ("time,x,y,z\n0,0,1,0\n1,1,1,5", {}, "--plane"),
        ("time,x,y\n0,0,1\n1,1,1", {"plane": "xz"}, "no column z"),
        ("time,track,head_x,head_y,tail_x,tail_y\n0,4,1,1,2,2\n1,4,2,1,3,2", {}, "both.*track"),
        ("time,Track ID,x,y\n0,1,0,0\n1,1,1,0\n2,2,50,0\n3,2,51,0", {}, "entity=track id"),
        ("time,who,x,y\n0,a,0,0\n0.1,b,9,0\n1,a,1,0\n1.1,b,8,0", {}, "entity=who"),
        ("timestamp,x,y\n0,0,0\n5,1,0", {}, "time=timestamp"),
        ("entity,x,y\na,0,0\nb,1,0\na,1,0", {}, "differ in row count"),
        ("x,y\n0,0\n1,0", {}, "--fps"),
        ("0 1 2 3\n1 1 3 3", {}, "no header.*frame=1"),
        ("0 1 2 3\n1 1 3 3", {"columns": {"x": 3, "y": 9}}, "9 cells"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_cause(load_text, text, options, message):
    with pytest.raises(InputError, match=message):
        load_text(text, None, **options)


@pytest.mark.parametrize(
    ("text", "fps", "options"),
    [
        ("frame,x,y\n0,10,20\n2,30,40\n1,,", 2, {}),
        ("frame,time,x,y\n0,7,10,20\n1,8,,\n2,9,30,40", 2, {}),
        ("x,y\n10,20\n,\n30,40\n,\n", 2, {}),
        ("time,x (cm),y (mm)\n0,1,20\n0.5,,\n1,3,40", None, {}),
        ("time,X pos,Y pos\nms,cm,mm\n0,1,20\n500,-,-\n1000,3,40", None, {}),
        ("time,p_x [m],p_y [m]\n0,10,20\n0.5,,\n1,30,40", None, {}),
        ("frame,x,y,frame\n0,10,20,0\n1,inf,inf,1\n2,30,40,2", 2, {}),
        ("frame,x,y,z\n0,10,1,20\n1,,,\n2,30,1,40", 2, {"plane": "xz"}),
        ("frame,x,y,z\n0,10,1,20\n1,,,\n2,30,1,40", 2, {"columns": {"y": "z"}}),
        ("frame,x,y,z\n0,10,20,1\n1,,,\n2,30,40,1", 2, {}),
        ("a,b,c (ms)\n10,20,0\n,,500\n30,40,1000", None, {"columns": {"x": 1, "y": 2, "time": 3}}),
        ("frame,0,1\n0,10,20\n1,,\n2,30,40", 2, {"columns": {"x": "0", "y": "1"}}),
        (
            '20 "golf cart" 10 0\nnan "golf cart" nan 1\n40 "golf cart" 30 2',
            2,
            {"columns": {"y": "1", "entity": "2", "x": "3", "frame": "4"}},
        ),
    ],
)
def test_single_track_layouts_give_same_clip(load_text, text, fps, options):
    (clip,) = load_text(text, fps, **options)
    assert_allclose(clip.positions[:, 0], [[10, 20], GAP, [30, 40]])
    assert_allclose(clip.times, [0, 0.5, 1])


def test_wide_rows_are_frames(load_text):
    (clip,) = load_text("x1,y1,x2,y2\n1,2,3,4\n5,6,nan,nan")
    assert (clip.entities, clip.frames.tolist()) == (("1", "2"), [0, 1])
    assert_array_equal(clip.positions, [[[1, 2], [3, 4]], [[5, 6], GAP]])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("frame,007_x,007_y,NA_x,NA_y\n0,1,2,3,4\n1,5,6.5,,", None),
        ("Trial 1\n;Frame;X 007;X NA;Y 007;Y NA\n1;1;5;;6,5;\n\n2;0;1;3;2;4", None),
        ("t\t007.x\t007.y\tNA.x\tNA.y\n0\t1\t2\t3\t4\n1\t5\t6.5\tnan\tnan", {"frame": "T"}),
        ("frame,x,who,cx,y\n0,9,007,1,2\n0,9,NA,3,4\n1,9,007,5,6.5", {"entity": "who", "x": "cx"}),
        ("Time (ms),entity,x (px),y (px)\n0,007,1,2\n0,NA,3,4\n100,007,5,6.5", None),
    ],
)
def test_long_and_wide_layouts_give_the_same_clip(load_text, text, columns):
    (clip,) = load_text(text, None if "ms" in text else 10, columns=columns)
    assert clip.entities == ("007", "NA")
    assert_allclose(clip.positions, PATHS)
    assert_allclose(clip.times, [0, 0.1])


def test_wide_label_may_be_mapped_to_entity(load_text):
    columns = {"entity": "x1", "x": "x2", "y": "y2"}
    (clip,) = load_text("frame,x1,x2,y2\n0,7,1,2\n1,7,3,4", columns=columns)
    assert (clip.entities, clip.positions.tolist()) == (("7",), [[[1, 2]], [[3, 4]]])


def test_quoted_line_break_in_first_row_is_not_a_subheader(load_text):
    (clip,) = load_text('entity,frame,x,y\n"a\nb",0,1,2\n"a\nb",1,3,4')
    assert (clip.entities, clip.positions.tolist()) == (("a\nb",), [[[1, 2]], [[3, 4]]])


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("time,entity,x,y\nTime (ms),Name,X (m),Y (cm)", None),
        ("time,entity,x,y\nTime in ms,Name,X in m,Y in cm", None),
        ("time_ms,entity,x_m,y_cm", None),
        ("time_ms,tag,x_m,y_cm", {"entity": "tag", "x": "x_m", "y": "y_cm"}),
    ],
)
def test_units_in_descriptions_and_suffixes_are_converted(load_text, header, columns):
    clips = load_text(f"{header}\n0,a,1,5\n50,a,2,6\n", None, columns=columns)
    assert_allclose(clips.times, [0, 0.05])
    assert_allclose(clips.positions, [[100, 5], [200, 6]])


def test_time_column_in_seconds_has_precedence(load_text):
    clips = load_text("time (UTC),time_s,time_ms,x,y\n9:00,0,0,1,5\n9:00,0.5,500,2,6\n", None)
    assert_allclose(clips.times, [0, 0.5])


@pytest.mark.parametrize("marker", ["--", ".", "<NA>"])
def test_missing_value_markers_of_statistics_packages(load_text, marker):
    clips = load_text(f"frame,x,y\n0,1.5,2\n1,{marker},{marker}\n2,3,4\n")
    assert_array_equal(clips.positions, [[1.5, 2], GAP, [3, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x,y\n0,1,2\n1,2,3\n2,3,4\n", "only integers"),
        ("frame,pos_x,pos_y,vel_x,vel_y\n0,1,2,3,4\n", "vel_x and vel_y"),
        ("frame,x_min,y_min,x_max,y_max\n0,1,2,3,4\n", "x_min and y_min"),
        ("frame,x,y,x2,y2\n0,1,2,3,4\n", "another entity"),
        (",x,y\n0,1,2\n5,2,3\n10,3,4\n", "frame=N"),
        ("index,x,y\n0,1,2\n1,2,3\n4,3,4\n", "frame=index"),
        ("marker,x,y\n" + "1,0,0\n2,9,9\n" * 3, "entity=marker"),
        ("tag,x,y\n" + "p,0,0\n" * 3 + "q,9,9\n" * 3, "entity=tag"),
    ],
)
def test_ambiguous_layout_is_rejected_with_its_cause(load_text, text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_consecutive_index_is_ignored_where_rows_are_frames(load_text):
    clips = load_text(",x1,y1,x2,y2\n0,1,2,3,4\n1,5,6,7,8\n2,5,6,7,8\n")
    assert_allclose(clips.times, [0, 0.1, 0.2])
