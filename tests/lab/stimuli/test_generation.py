"""Stimulus sets that are generated from designs."""

from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest

from hs_envs import Clips, load_clips
from hs_envs.rendering.style import PALETTE
from hs_lab import stimuli
from hs_lab.stimuli.stored import StoredStimulusSet

SMALL_DESIGN = {"observers": ["kinematics"], "count": 4, "seconds": 1}


def decode_video(path):
    with av.open(str(path)) as video:
        stream = video.streams.video[0]
        assert (stream.cctx.name, stream.cctx.pix_fmt) == ("h264", "yuv420p")
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(stream)]
        return np.array(frames), float(stream.duration * stream.time_base)


def find_colour_centroid(image, colour):
    rows, columns = np.nonzero(np.abs(image - np.array(PALETTE[colour])).max(axis=-1) < 25)
    return np.array([columns.mean(), rows.mean()]) + 0.5


def test_paper_set_has_published_counts_durations_speeds_and_counterbalancing():
    stimulus_set = stimuli.paper_set(observers=("kinematics",))
    table = stimulus_set.manifest
    expected = {f"hh_{k}": 100 for k in (7, 10, 20, 50, 100)} | {"ho": 150}
    expected |= dict.fromkeys(["collision", "rod", "spring", "rope"], 50)
    for _, subset in table.groupby("set"):
        assert (2 * subset["condition"].value_counts()).to_dict() == expected
        assert (
            pd.crosstab(subset["condition"], subset["colours"]).diff(axis=1).abs().max(axis=None)
            <= 1
        )
    assert table["duration"].between(1, 1.5).all()
    assert table["frames"].tolist() == stimulus_set.clips.n_frames.tolist()
    speeds = table.groupby("condition")["kinematics.speed"].mean()
    objects = speeds[["collision", "rod", "spring", "rope"]]
    assert objects.mean() == pytest.approx(speeds["hh_100"], rel=0.01)
    repeat_fraction = (table["condition"] == table["condition"].shift()).mean()
    assert repeat_fraction < 0.16  # 0.11 for a random order


def test_videos_match_clip_positions_and_colours_and_are_deterministic(hs):
    Path("d.toml").write_text("""
        scenario = "block_object"
        count = 2
        seconds = 0.5
        observers = ["physics"]
        [factors]
        control = ["none", "mirrored"]
        fps = [20, 30]
    """)
    for directory in "a", "b":
        hs(f"stimuli make d.toml -o {directory}")
    assert "already holds" in hs("stimuli make d.toml -o a", fails=True).err
    table, clips = pd.read_csv("a/manifest.csv"), load_clips("a/clips.parquet")
    assert table["physics.violation"].notna().all()
    for row in table.itertuples():
        frames, seconds = decode_video(Path("a", row.file))
        assert (len(frames), seconds) == (row.fps / 2, pytest.approx(0.5))
        assert Path("a", row.file).read_bytes() == Path("b", row.file).read_bytes()
        for colour, position in zip(
            row.colours.split(","), clips[row.clip].positions[-1], strict=True
        ):
            assert find_colour_centroid(frames[-1], colour) == pytest.approx(
                position * (20, -20) + (320, 240), abs=1.5
            )
        has_left_door = frames[0, 110, 160].min() > 200
        assert has_left_door == (row.control == "none")
    hs("stimuli make d.toml -o a --seed 1 --count 1 --force")
    assert len(list(Path("a/videos").iterdir())) == len(pd.read_csv("a/manifest.csv")) == 4


def test_control_condition_reuses_episodes_in_different_sets():
    factors = {"control": ["none", "reversed"]}
    stimulus_set = stimuli.make(
        SMALL_DESIGN | {"scenario": "follow", "sets": 2, "factors": factors}
    )
    for _, pair in stimulus_set.manifest.sort_values("control").groupby("source"):
        original, reversed_positions = (stimulus_set.clips[name].positions for name in pair["clip"])
        assert (original == reversed_positions[::-1]).all()
        assert set(pair["set"]) == {1, 2}


def test_saved_manifest_has_counterbalanced_sets_colours_and_renamed_factor(tmp_path):
    factors = {"animacy": {"high": {}, "low": {"control": "swapped"}}, "seconds": [1, [2, 3]]}
    keys = {"scenario": "follow", "sets": 2, "count": 8, "size": [64, 48], "factors": factors}
    stimuli.make(SMALL_DESIGN | keys | {"colours": ["red", "green", "blue", "#ff00ff"]}).save(
        tmp_path
    )
    table = StoredStimulusSet.read(tmp_path).manifest
    assert (table.groupby(["source", "seconds"])["set"].nunique() == 2).all()
    assert table["colours"].str.partition(",")[0].value_counts().tolist() == [8] * 4
    assert set(table["animacy_level"]) == {"high", "low"}


def test_dots_look_is_centred_on_black_for_imported_clips(hs):
    walk = np.arange(12)[:, None, None] * [[0.1, 0], [0, 0.1]] + [[100, 50], [102, 50]]
    Clips.from_arrays([walk], 15).save("walk.csv")
    Path("d.toml").write_text('clips = "walk.csv"\nlook = "dots"\nshuffle_colours = false')
    hs("render walk.csv --look dots -o walk.mp4")
    hs("stimuli make d.toml -o set")
    for file in "walk.mp4", "set/videos/clip-0001.mp4":
        first = decode_video(file)[0][0]
        middle = (find_colour_centroid(first, "red") + find_colour_centroid(first, "green")) / 2
        assert middle == pytest.approx([320, 240], abs=1.5)
        assert np.median(first) == 0


def test_conditions_with_different_speeds_and_counts_are_matched():
    kinds = {"slow": {"scenario": "follow", "count": 20}, "fast": {"scenario": "collision"}}
    keys = SMALL_DESIGN | {"count": 10, "factors": {"kind": kinds}}
    unmatched, matched = (
        stimuli.make(keys | overrides)
        .manifest.groupby("kind")["kinematics.speed"]
        .agg(["mean", "size"])
        for overrides in ({}, {"match": "speed"})
    )
    assert unmatched["mean"].max() > 1.5 * unmatched["mean"].min()
    assert matched["mean"].max() <= 1.05 * matched["mean"].min()
    assert matched["size"].to_dict() == {"slow": 20, "fast": 10}


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ('scenario = "reach"\nseconds = 20', "20 clips are required, but 0 of"),
        (
            'scenario = "collision"\nmatch = "speed"\n'
            "factors.entities.object.start_speed = [2, 30]",
            "can't be matched on speed",
        ),
        ('scenario = "reach"\nmatch = "distance"\nfactors.act_every = [1, 2]', "has no value"),
        ('scenario = "rod"\ncount = 3\nsets = 2', "not divisible into 2 sets"),
        ('scenario = "rod"\ncolors = "red"', "did you mean colours"),
        ('scenario = "rod"\nsize = [641, 480]', "both even"),
        ('scenario = "rod"\nbackground = "red"', "background"),
        ('scenario = "help"\ncontrol = "swapped"', "two entities"),
        ('scenario = "rod"\ncount = 100000\nseconds = 600', "total number of frames"),
        ('scenario = "rod"\nfactors.fps = [10, 10]', "distinct levels"),
        ('factors.scenario = ["rod"]\nfactors.kind.a.scenario = "rope"', "both set scenario"),
        ("count = 3", "one of the keys scenario and clips"),
        ('scenario = "rod"\ncount = 0', "count must be an integer >= 1, got 0."),
        ('scenario = "rod"\nfps = "fast"', "fps must be a number, got 'fast'."),
        ('scenario = "rod"\nradius = inf', "radius must be a number <="),
        ('scenario = "rod"\npolicies = 3', "policies must be a table, got 3."),
        ('scenario = "rod"\ntolerance = 2', "tolerance must be a number <= 1.0, got 2."),
        ('scenario = "rod"\ny_down = true', "y_down requires the key clips"),
    ],
)
def test_invalid_design_reports_cause_and_writes_nothing(hs, design, message):
    Path("d.toml").write_text(design)
    assert message in hs("stimuli make d.toml -o out", fails=True).err
    assert not Path("out").exists()


def test_manifest_resaved_by_a_spreadsheet_is_readable(tmp_path):
    factors = {"kind": {"=1+1": {}, "NA": {"act_every": 2}}}
    stimuli.make(SMALL_DESIGN | {"scenario": "follow", "size": [64, 48], "factors": factors}).save(
        tmp_path
    )
    assert "'=1+1" in (tmp_path / "manifest.csv").read_text()
    before = StoredStimulusSet.read(tmp_path)
    table = pd.read_csv(tmp_path / "manifest.csv", keep_default_na=False).rename(columns=str.upper)
    table[1:].to_csv(tmp_path / "manifest.csv", sep=";", index=False, encoding="utf-8-sig")
    after = StoredStimulusSet.read(tmp_path)
    assert after.conditions == before.conditions == ["=1+1", "NA"]
    columns = ["condition", "set", "kinematics.speed"]
    pd.testing.assert_frame_equal(after.manifest[columns], before.manifest[columns][1:])


def test_scores_are_independent_of_video_frame_rate():
    design = {"scenario": "leave_block", "count": 4, "seconds": [1, 1.5]}
    made = stimuli.make(design | {"factors": {"fps": [10, 20, 24, 60]}, "observers": ["space"]})
    by_source = made.manifest.groupby("source")
    assert by_source["frames"].max().eq(6 * by_source["frames"].min()).all()
    assert by_source["space.violation"].nunique().tolist() == [1] * 4
    assert len(made.frames) == made.manifest["frames"].sum()


@pytest.mark.parametrize("fps", [10, 24])
def test_reversed_video_is_plain_video_played_backward(fps):
    design = SMALL_DESIGN | {"scenario": "chase", "fps": fps, "look": "room"}
    plain, backward = stimuli.make(design | {"factors": {"control": ["none", "reversed"]}}).groups
    np.testing.assert_allclose(plain.clips.padded(), backward.clips.padded()[:, ::-1])
