"""SLEAP's CSV and HDF5 exports."""

import itertools

import h5py
import numpy as np
import pandas as pd
import pytest
import sleap_io
from numpy.testing import assert_allclose

from hs_envs import InputError, load_clips

NAN = np.nan


SKELETON = sleap_io.Skeleton(["snout", "tail base"])


BODY = np.array([[-4.0, 1], [4, -1]])


FRAMES = np.arange(3, 9)


PATHS = np.stack([np.c_[10 + FRAMES, 2 * FRAMES], np.c_[200 - FRAMES, 90 + 0 * FRAMES]], axis=1)


CSV_LAYOUTS = ["sleap", "instances", "frames", "points"]


def predict_instance(position, track, hidden_parts=()):
    points = position + BODY
    points[list(hidden_parts)] = NAN
    return sleap_io.PredictedInstance.from_numpy(
        points, SKELETON, point_scores=np.array([0.3, 0.8]), score=0.7, track=track
    )


def build_labels(track_names=("007", "NA"), videos=("a.mp4",), is_shuffled=True):
    """Return PATHS, with a hidden part in one frame and a corrected prediction in another."""
    tracks = [name and sleap_io.Track(name) for name in track_names]
    labeled_frames = []
    for video, index in itertools.product(map(sleap_io.Video, videos), range(len(FRAMES))):
        instances = [
            predict_instance(position, track, [0] * (index == 2))
            for position, track in zip(PATHS[index], tracks, strict=False)
        ]
        if index == 4:
            instances[0] = predict_instance(PATHS[index, 0] + 30, tracks[0])
            instances.append(
                sleap_io.Instance.from_numpy(
                    PATHS[index, 0] + BODY, SKELETON, track=tracks[0], from_predicted=instances[0]
                )
            )
        order = -1 if is_shuffled and index % 2 else 1
        labeled_frames.append(sleap_io.LabeledFrame(video, FRAMES[index], instances[::order]))
    return sleap_io.Labels(labeled_frames)


def assert_matches_paths(clip, entities=("007", "NA")):
    assert sorted(clip.entities) == sorted(entities)
    positions = clip.positions[clip.frames >= FRAMES[0]]
    order = [clip.entities.index(name) for name in entities]
    assert_allclose(positions[:, order], PATHS[:, : len(entities)])


@pytest.mark.parametrize("include_empty", [False, True])
@pytest.mark.parametrize("layout", [*CSV_LAYOUTS, "dlc"])
def test_sleap_io_csv_layouts_give_the_same_clip(tmp_path, layout, include_empty):
    labels = build_labels()
    if layout == "dlc":  # it has one cell for a track, which the last instance fills
        labels.labeled_frames[4].instances.pop(0)
    sleap_io.save_csv(labels, path := tmp_path / "a.csv", layout, include_empty=include_empty)
    clip = load_clips(path, 10)[0]
    assert clip.frames.tolist() == FRAMES.tolist()
    assert_matches_paths(clip)
    path.write_bytes(path.read_text().replace(",", "\t").encode("utf-16"))
    assert_matches_paths(load_clips(path, 10)[0])


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "matlab"},
        {"preset": "standard"},
        {"frame_dim": 2, "track_dim": 3, "node_dim": 0, "xy_dim": 1},
    ],
)
def test_sleap_io_hdf5_layouts_give_the_same_clip(tmp_path, options):
    sleap_io.save_analysis_h5(build_labels(), path := tmp_path / "a.h5", **options)
    assert_matches_paths(load_clips(path, 10)[0])
    tails = load_clips(path, 10, min_confidence=0.5, body_part="tail base")[0]
    assert_allclose(tails.positions[FRAMES], PATHS + BODY[1])
    snouts = load_clips(path, 10, min_confidence=0.5, body_part="snout")[0]
    assert np.isfinite(snouts.positions[..., 0]).sum() == 1  # the correction has no score
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(InputError, match="truncated"):
        load_clips(path, 10)


def save_labels(labels, directory, layout):
    if layout == "h5":
        sleap_io.save_analysis_h5(labels, path := directory / "a.h5")
    else:
        sleap_io.save_csv(labels, path := directory / "a.csv", layout, include_empty=True)
    return path


@pytest.mark.parametrize("layout", [*CSV_LAYOUTS, "h5"])
def test_untracked_project_is_read_only_if_it_has_one_animal(tmp_path, layout):
    with pytest.raises(InputError, match="no tracks"):
        load_clips(save_labels(build_labels([None, None]), tmp_path, layout), 10)
    clip = load_clips(save_labels(build_labels([None]), tmp_path, layout), 10)[0]
    assert_matches_paths(clip, ["track_0" if layout == "h5" else "animal"])


def test_hdf5_tracks_with_default_names_are_read(tmp_path):
    path = save_labels(build_labels(["track_0", "track_1"]), tmp_path, "h5")
    assert_matches_paths(load_clips(path, 10)[0], ["track_0", "track_1"])


@pytest.mark.parametrize("layout", CSV_LAYOUTS)
def test_several_videos_are_clips_if_the_layout_names_them(tmp_path, layout):
    path = save_labels(build_labels(videos=["in/a.mp4", "in/b.mp4"]), tmp_path, layout)
    if layout == "sleap":
        with pytest.raises(InputError, match="one video at a time"):
            load_clips(path, 10)
    else:
        clips = load_clips(path, 10)
        assert sorted(clips.names) == ["a", "b"]
        assert_matches_paths(clips[1])


def test_untracked_instances_are_an_animal_only_if_frequent_and_single(load_text):
    text = "track,frame_idx,nose.x,nose.y\n" + "".join(f"m,{i},{i},2\n" for i in range(20))
    assert load_text(text + ",0,7,7\n,0,8,8\n,1,7,7\n")[0].entities == ("m",)
    assert load_text(text + ",4,7,7\n")[0].entities == ("m",)
    assert load_text(text + ",4,7,7\n,5,8,8\n,6,9,9\n")[0].entities == ("m", "animal")


def test_real_sleap_files_match_their_raw_values(data):
    directory = data / "tracker_exports" / "sleap"
    with h5py.File(directory / "predictions.analysis.h5") as file:
        means = file["tracks"][:].mean(axis=2).transpose(2, 0, 1)
    errors = abs(load_clips(directory / "predictions.analysis.h5", 25)[0].positions - means)
    assert np.nanmedian(errors) < 0.1
    row = pd.read_csv(path := next(directory.glob("*.csv"))).iloc[0]
    expected = [(row[f"A.{axis}"] + row[f"B.{axis}"]) / 2 for axis in "xy"]
    assert_allclose(load_clips(path, 25)[0].positions[0, 0], expected)


def test_sparse_untracked_instance_is_not_an_entity(tmp_path):
    rows = [f"{frame},{track},1,2" for frame in range(20) for track in "AB"]
    (path := tmp_path / "s.csv").write_text("\n".join(["frame_idx,track,n.x,n.y", *rows, "3,,5,5"]))
    assert load_clips(path, 30)[0].entities == ("A", "B")
