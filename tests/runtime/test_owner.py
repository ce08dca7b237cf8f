import subprocess

from msgspec.structs import replace

from ariadne_kit.runtime import Owner


def test_an_owner_is_alive_only_as_the_very_same_process():
    me = Owner.current()
    assert me.is_alive()
    with subprocess.Popen(["sleep", "100"]) as other:
        assert not replace(me, pid=other.pid).is_alive()
        other.kill()
    assert not replace(me, pid=other.pid, identity=None).is_alive()
    assert replace(me, pid=other.pid, hostname="elsewhere").is_alive()
