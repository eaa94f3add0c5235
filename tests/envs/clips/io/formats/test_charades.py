"""Triangle Charades."""

from hs_envs import load_clips


def test_position_holds_until_the_next_line(tmp_path):
    (tmp_path / "creep up on").mkdir()
    lines = ["500 10 20 0 30 40 0 0 0 0 0", "1500 11 21 90 30 40 0 0 0 0 0"]
    (tmp_path / "creep up on" / "7.txt").write_text("\n".join(lines))
    clips = load_clips(tmp_path)
    assert clips.facts.to_numpy().tolist() == [["creep up on/7", "creep up on"]]
    assert clips[0].positions[:, 0, 0].tolist() == [10] * 60 + [11]
