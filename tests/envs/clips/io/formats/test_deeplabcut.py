"""DeepLabCut's CSV, and the options of pose files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from hs_envs import InputError, load_clips

NAN = np.nan


MULTI_ANIMAL = """scorer,a,a,a,a,a,a,a,a,a
individuals,Zoë,Zoë,Zoë,Zoë,Zoë,Zoë,single,single,single
bodyparts,nose,nose,nose,tail,tail,tail,cage,cage,cage
coords,x,y,likelihood,x,y,likelihood,x,y,likelihood
0,1,2,0.9,3,6,1,9,9,1
1,51,2,0.3,4,6,1,9,9,1
2,0,0,0,0.0,0.0,0.0,9,9,1
"""


def format_deeplabcut(parts, values, axes=("x", "y", "likelihood"), index=None):
    """Return a single-animal file. `values` has shape (frames, parts, axes)."""
    columns = pd.MultiIndex.from_product(
        [["DLC_net"], parts, axes], names=["scorer", "bodyparts", "coords"]
    )
    return pd.DataFrame(np.reshape(values, (len(values), -1)), index, columns).to_csv()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (MULTI_ANIMAL, "utf-8"),
        (MULTI_ANIMAL.replace("\n", "\r\n"), "utf-8-sig"),
        (MULTI_ANIMAL.replace(",", ";").replace(".", ","), "cp1252"),
        (MULTI_ANIMAL.replace(",", "\t"), "utf-16"),
        (
            "Cage 4\n\n" + MULTI_ANIMAL.replace("coords", "Coords").replace("\n1,", "\n\n1,"),
            "utf-8",
        ),
        (MULTI_ANIMAL.replace(",a", ",DLC" + "_" * 20_000), "utf-8"),
    ],
    ids=["plain", "crlf", "semicolons", "utf-16", "title", "long header"],
)
def test_low_confidence_parts_are_ignored_in_any_dialect(load_text, text, encoding):
    clip = load_text(text, encoding=encoding)[0]
    assert clip.entities == ("Zoë",)
    assert_allclose(clip.positions[:, 0], [[2, 4], [3, 4], [NAN, NAN]])


def test_min_confidence_and_body_part_select_points(load_text):
    assert_allclose(load_text(MULTI_ANIMAL, min_confidence=0).positions[:, 0], [2, 27.5, NAN])
    assert_allclose(load_text(MULTI_ANIMAL, body_part="Nose").positions[:, 0], [1, NAN, NAN])
    with pytest.raises(InputError, match="nose, tail"):
        load_text(MULTI_ANIMAL, body_part="paw")


def test_file_below_min_confidence_is_rejected_with_the_option(load_text):
    text = format_deeplabcut(["ear"], [[7, 8, 0], [9, 8, 0]])
    with pytest.raises(InputError, match="--min-confidence"):
        load_text(text)
    assert_allclose(load_text(text, min_confidence=0).positions, [[7, 8], [9, 8]])


@pytest.mark.parametrize(("plane", "axes"), [("xy", [0, 1]), ("XZ", [0, 2]), ("yz", [1, 2])])
def test_3d_file_needs_a_plane(load_text, hs, plane, axes):
    values = np.array([[1, 2, 3], [4, 6, 9]])
    with pytest.raises(InputError, match="--plane"):
        load_text(format_deeplabcut(["ear"], values, ["x", "y", "z"]))
    Path("3d.csv").write_text(format_deeplabcut(["ear"], values, ["x", "y", "z"]))
    hs(f"convert 3d.csv --fps 10 --plane {plane} -o out.parquet")
    assert_allclose(load_clips("out.parquet").positions, values[:, axes])
    with pytest.raises(InputError, match="no z coordinates"):
        load_text(MULTI_ANIMAL, plane="xz")


def format_two_groups(parts, distance):
    """Return a file whose two halves of `parts` are rows of points 10 apart, `distance` apart."""
    half = len(parts) // 2
    pose = [[10 * (i % half), distance * (i // half), 1] for i in range(len(parts))]
    return format_deeplabcut(parts, [pose, pose])


@pytest.mark.parametrize(
    ("parts", "distance", "expected"),
    [
        ("black_nose black_tail white_nose white_tail", 5, ("black", "white")),
        ("Ear_left_1 Nose_1 Ear_left_2 Nose_2", 5, ("1", "2")),
        ("mouse1ear mouse1hip mouse2ear mouse2hip", 5, ("mouse1", "mouse2")),
        ("snoutA tailA snoutB tailB", 5, ("A", "B")),
        ("pup_ear pup_hip dam_ear dam_hip", 200, ("pup", "dam")),
        ("left_nose left_tail right_nose right_tail", 200, ("left", "right")),
    ],
)
def test_animals_in_one_skeleton_are_separated(load_text, parts, distance, expected):
    clip = load_text(format_two_groups(parts.split(), distance))[0]
    assert clip.entities == expected
    assert_allclose(clip.positions[0], [[5, 0], [5, distance]])


@pytest.mark.parametrize(
    "parts",
    [
        "left_ear right_ear left_hip right_hip",
        "spine_1 spine_2 tail_1 tail_2",
        "front_paw_left front_paw_right hind_paw_left hind_paw_right",
        "index_tip middle_tip index_base middle_base",
        "head_1 head_2 neck tail",
        "nose_left nose_right head_left head_right",
    ],
)
def test_paired_parts_of_one_animal_are_not_separated(load_text, parts):
    clip = load_text(format_two_groups(parts.split(), 80))[0]
    assert_allclose(clip.positions[0], [[5, 40]])


def test_body_part_of_separated_animals_may_include_the_label(load_text):
    text = format_two_groups(["m_nose", "m_tail", "f_nose", "f_tail"], 90)
    assert_allclose(load_text(text, body_part="tail")[0].positions[0], [[10, 0], [10, 90]])
    assert_allclose(load_text(text, body_part="f_tail")[0].positions[0], [[10, 90]])


@pytest.mark.parametrize("separator", ["/", "\\", ","])
def test_image_paths_give_frames_and_clips(load_text, separator):
    padding = ",," * (separator == ",")
    rows = [f"scorer{padding},me,me", f"bodyparts{padding},ear,ear", f"coords{padding},x,y"]
    for video, frame in ("day1", 12), ("day1", 11), ("day2", 11):
        rows.append(separator.join(["labeled-data", video, f"img0{frame}.png,{frame},5"]))
    clips = load_text("\n".join(rows))
    assert (clips.names.tolist(), clips.frames.tolist()) == (["day1", "day2"], [11, 12, 11])
    assert_allclose(clips.positions[:, 0], [11, 12, 11])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MULTI_ANIMAL[:-9], "truncated"),
        (MULTI_ANIMAL.partition("0,1,2")[0], "no rows"),
        (MULTI_ANIMAL.replace(",cage\n", "\n"), "differ in length"),
        (MULTI_ANIMAL.replace("tail", "nose"), "repeats a body part"),
        ("track,frame_idx,a.x\nm,0,1\n", r"no column a\.y"),
        ("track,frame_idx,a.x,a.y\n,0,,\n", "no instance"),
        ("track,frame_idx,a.x,a.y\nm,0,,\n", "missing in every frame"),
    ],
)
def test_malformed_pose_file_is_rejected_with_the_cause(load_text, text, message):
    with pytest.raises(InputError, match=rf"tracks\.csv.*{message}"):
        load_text(text)
