import pytest

from hs_envs import load_clips


@pytest.mark.parametrize("units_row", ["ms,,cm,mm", "(ms),,[cm],[mm]"])
@pytest.mark.parametrize("is_above_header", [False, True])
def test_units_row_applies_on_either_side_of_header(tmp_path, units_row, is_above_header):
    header = ["time,entity,x,y", units_row][:: -1 if is_above_header else 1]
    path = tmp_path / "track.csv"
    path.write_text("\n".join([*header, "0,a,0,0", "40,a,1,10", "80,a,2,20"]))
    clip = load_clips(path)[0]
    assert clip.times == pytest.approx([0, 0.04, 0.08])
    assert clip.positions[:, 0].tolist() == [[0, 0], [10, 10], [20, 20]]
