import os
import subprocess
import tempfile

from msgspec.structs import replace

from ariadne_kit.repo import remove_stale_workspaces
from ariadne_kit.runtime import Owner, temporary_prefix


def test_an_owner_is_alive_only_as_the_very_same_process():
    me = Owner.current()
    assert me.is_alive()
    with subprocess.Popen(["sleep", "100"]) as other:
        assert not replace(me, pid=other.pid).is_alive()
        other.kill()
    assert not replace(me, pid=other.pid, identity=None).is_alive()
    assert replace(me, pid=other.pid, hostname="elsewhere").is_alive()


async def test_only_a_dead_processs_temporary_folders_are_cleared_away(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    mine = temporary_prefix("check")
    dead = mine.replace(f"-{os.getpid()}-", f"-{2**22 + 1}-")  # Past the largest process id.
    kept = {f"{mine}a", f"ariadne-check-00000000-{2**22 + 1}-a", "ariadne-demo-a", "outside"}
    for name in (*kept, f"{dead}a"):
        (tmp_path / name / "reports").mkdir(parents=True)
    (tmp_path / f"{dead}link").symlink_to("outside")
    await remove_stale_workspaces(tmp_path / "project")
    assert {path.parent.name for path in tmp_path.glob("*/reports")} == {*kept, f"{dead}link"}
