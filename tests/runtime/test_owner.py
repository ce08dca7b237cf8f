import subprocess
import tempfile

from msgspec.structs import replace

from ariadne_kit.repo.inventory import remove_stale_workspaces
from ariadne_kit.runtime import Owner, temporary_folder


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
    dead = "ariadne-check-tmp-0123456789abcdef"
    kept = {"ariadne-my-tmp-notes", "ariadne-worker-0123456789abcdef", "ariadne-demo-a", "outside"}
    link = tmp_path / dead.replace("check", "link")
    link.symlink_to("outside")
    with temporary_folder("check") as mine:
        for name in (*kept, dead, mine.name):
            (tmp_path / name / "reports").mkdir(parents=True)
        await remove_stale_workspaces(tmp_path / "project")
        left = {path.parent.name for path in tmp_path.glob("*/reports")}
    assert left == {*kept, link.name, mine.name} and not mine.exists()
