"""The one loader: several files, errors, and the libraries that it imports."""

import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import hs_observers
from hs_envs import InputError, load_clips
from hs_envs.clips.io.loading import read_clip_files


def test_individual_files_form_one_clip_on_a_shared_clock(tmp_path):
    (tmp_path / "run_fish10.csv").write_text("time,x,y\n8:00:01,5,5\n8:00:02,6,5")
    (tmp_path / "run_fish2.csv").write_text("time,x,y\n8:00:00,0,0\n8:00:01,1,0\n8:00:02,2,0")
    files = [tmp_path / "run_fish2.csv", tmp_path / "run_fish10.csv"]
    for (clip,) in load_clips(tmp_path), read_clip_files(files, one_clip=True):
        assert clip.entities == ("run_fish2", "run_fish10")
        assert_allclose(clip.positions[..., 0], [[0, np.nan], [1, 5], [2, 6]])
    assert read_clip_files(files).n_entities.tolist() == [1, 1]


def test_other_directories_need_one_clip(tmp_path):
    for name, x in ("1", 1), ("2", 9):
        (tmp_path / f"{name}.txt").write_text(f"frame,X center,Y center\n0,{x},0\n1,{x},1")
    with pytest.raises(InputError, match="--one-clip"):
        load_clips(tmp_path, 10)
    (clip,) = read_clip_files([tmp_path], one_clip=True, fps=10)
    assert (clip.entities, clip.positions[0].tolist()) == (("1", "2"), [[1, 0], [9, 0]])


def test_individual_files_must_share_a_length_unit(tmp_path):
    for unit in "cm", "px":
        (tmp_path / f"{unit}.csv").write_text(f"frame,x ({unit}),y ({unit})\n0,1,0\n1,1,1")
    with pytest.raises(InputError, match="mix the units cm and px"):
        read_clip_files([tmp_path], one_clip=True, fps=10)


@pytest.mark.parametrize(
    ("text", "fps", "message"),
    [
        ("", 10, "it is empty"),
        ("frame,entity,x\n0,a,1", 10, "no column y"),
        ("frame,a_x,a_y,b_x\n0,1,2,3", 10, "b_x is repeated, or lacks"),
        ("frame,entity,x,y\n4,a,1,1\n4,a,2,2", 10, "two rows for a at frame 4"),
        ("frame,entity,x,y\n0,a,1,1\n99999999999,a,2,2", 10, "99,999,999,999"),
        ("a,b,c\n1,2,3", 10, "--columns"),
        ("1,1,399,182,121,229,1\n", None, "frame rate is unknown"),
        ("1,1,399,182,121,229,1\n2,1,399", 10, "1,399.*truncated"),
        ("1,-1,399,182,121,229,1\n", 10, "detections"),
        ('{"scene": {}}\n{"track": {"f": 1', 10, "line 2"),
    ],
)
def test_error_names_the_file_and_the_location(load_text, text, fps, message):
    with pytest.raises(InputError, match=rf"tracks\.csv.*{message}"):
        load_text(text, fps)


def test_real_mot_and_trajnet_files_convert_with_every_position(data, hs):
    mot, trajnet = (
        data / "tracker_exports/mot/TUD-Campus/gt.txt",
        data / "tracker_exports/trajnet/lcas.ndjson",
    )
    boxes = [
        (f, f"{p:g}", x + w / 2, y + h / 2)
        for f, p, x, y, w, h, *_ in np.loadtxt(mot, delimiter=",")
    ]
    records = [json.loads(line).get("track") for line in trajnet.read_text().splitlines()]
    tracks = [(t["f"], str(t["p"]), t["x"], t["y"]) for t in records if t]
    for arguments, rows, expected in (
        (f"{mot} --fps 25", boxes, ("TUD-Campus", 25)),
        (trajnet, tracks, ("lcas", 2.5)),
    ):
        hs(f"convert {arguments} -o out.parquet --force")
        clip = load_clips("out.parquet")[0]
        assert (clip.name, clip.fps) == expected
        assert np.isfinite(clip.positions[..., 0]).sum() == len(rows)
        positions = [
            clip.positions[int(f - clip.frames[0]), clip.entities.index(p)] for f, p, *_ in rows
        ]
        assert_allclose(positions, [row[2:] for row in rows])


def test_read_clips_is_load_clips():
    assert hs_observers.read_clips is load_clips


@pytest.mark.parametrize("header", ["entity,frame,x,y", "track,frame_idx,nose.x,nose.y"])
def test_summary_row_is_rejected(load_text, header):
    rows = f"{header}\nm,1,1,2\nm,2,3,4\nTotal,3,4,6\n"
    with pytest.raises(InputError, match="'Total' seems to summarise"):
        load_text(rows)
    assert load_text(rows + "Total,4,5,6\n")[0].entities == ("m", "Total")


@pytest.mark.parametrize(("content", "library"), [(b"\x89HDF", "h5py"), (b"PK\3\4", "openpyxl")])
def test_missing_library_error_names_the_extra(tmp_path, monkeypatch, content, library):
    monkeypatch.setitem(sys.modules, library, None)
    (path := tmp_path / "tracks").write_bytes(content)
    with pytest.raises(ModuleNotFoundError, match=rf"needs {library}.*heider-simmel\[all\]"):
        load_clips(path, 10)


def test_loading_a_table_imports_no_compiler_or_optional_library(tmp_path):
    (path := tmp_path / "tracks.csv").write_text("frame,x,y\n0,1,2\n1,2,2\n")
    code = "import sys, hs_envs; hs_envs.load_clips(sys.argv[1], 10); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert {"numba", "scipy", "h5py", "openpyxl"}.isdisjoint(modules)
