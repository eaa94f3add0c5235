"""Reading responses from files, directories and hosts' archives."""

import io
import json
import zipfile

import pytest

from hs_envs import InputError
from hs_lab.study.responses import read_sessions


def create_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_exports_are_read_packed_nested_and_unpacked(study, sessions, tmp_path):
    sessions = sessions[:3]
    first, second, third = map(json.dumps, sessions)
    files = {
        "dataset_description.json": '{"name": "dots"}',
        "datapipe-batch-0001.zip": create_zip({"data/raw/a.json": f"[{first}]"}),
        "study_result_1/comp-result_1/data.txt": second + third,
        "study_result_2/comp-result_2/data.txt": "",
        "metadata.json": '{"data": []}',
        "__MACOSX/._metadata.json": b"\x00\x05\xff",
    }
    (path := tmp_path / "export.ZIP").write_bytes(create_zip(files))
    with zipfile.ZipFile(path) as archive:
        archive.extractall(tmp_path / "unpacked")
    expected = sorted(sessions, key=lambda session: session["session"])
    for source in path, tmp_path / "unpacked":
        assert read_sessions(study, [source]) == expected


def test_earlier_record_is_kept_in_either_file_order(study, sessions, tmp_path):
    session, files = sessions[0], [tmp_path / "early.json", tmp_path / "late.json"]
    for file, second, answer in zip(files, (1, 2), ("no", "yes"), strict=True):
        changes = {"time": f"2026-01-01T00:00:0{second}.000Z", "answers": {"yes_no": answer}}
        file.write_text(json.dumps(session | {"records": [session["records"][0] | changes]}))
    for sources in files, files[::-1]:
        (merged,) = read_sessions(study, sources)
        assert [record["answers"] for record in merged["records"]] == [{"yes_no": "no"}]


def test_error_names_corrupt_archive(study, sessions, tmp_path):
    intact = nested = create_zip({"a/data.txt": json.dumps(sessions[0])})
    for _ in range(3):
        nested = create_zip({"inner.zip": nested})
    for content, message in [
        (intact[:-40], "corrupt"),
        (intact[:60] + bytes(20) + intact[80:], "corrupt"),
        (create_zip({"a/data.txt": '{"format'}), "a/data.txt: The JSON at line 1"),
        (nested, "levels of archives"),
    ]:
        (tmp_path / "results.jrzip").write_bytes(content)
        with pytest.raises(InputError, match=rf"results\.jrzip: .*{message}"):
            read_sessions(study, [tmp_path])
