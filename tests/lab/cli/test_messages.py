"""The wording of messages that several commands share."""

from hs_lab.cli import run_command_line


def test_messages_have_singular_nouns_and_no_validator_prefix(tmp_path, capsys):
    assert run_command_line(["record", "rod", "-n", "1", "-o", str(tmp_path / "a.parquet")]) == 0
    assert "Saved 1 clip in" in capsys.readouterr().err
    assert run_command_line(["observe", "a.csv", "--observer", "cif", "--per", "entity_frame"]) == 2
    assert "'--per': 'entity_frame' is not one of" in capsys.readouterr().err
