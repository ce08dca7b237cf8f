import os

import pytest

from ariadne_kit.documents import Record, encode_record, printable, write_atomic


@pytest.mark.parametrize("sync", [True, False])
def test_a_reader_of_the_old_file_never_sees_a_mixture(tmp_path, sync):
    path = tmp_path / ("n" * 255)
    write_atomic(path, b"old", sync=sync)
    with open(path, "rb") as reader:
        write_atomic(path, b"new", sync=sync, mode=0o600)
        assert reader.read() == b"old"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
    assert os.listdir(tmp_path) == [path.name]


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomic(tmp_path / "folder", b"new")
    assert os.listdir(tmp_path) == ["folder"]


def test_a_record_is_indented_camel_case_and_can_hold_any_file_name():
    class Entry(Record, frozen=True):
        file_name: str
        note: str | None = None

    entry = Entry(printable(os.fsdecode("é".encode() + b"\xff") + "\ud800"))
    assert encode_record(entry).decode() == '{\n  "fileName": "é\\\\xff\\\\ud800"\n}\n'
