import errno
import json
import os

import pytest

from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import Event, Journal, ProcessOutput, Redactor


class Said(Event, frozen=True, kw_only=True, tag="said"):
    text: str = ""


async def read_all(cursor):
    entries = []
    while batch := await cursor.read():
        entries += batch
    return entries


@pytest.mark.parametrize("since", [0, 1, 255, 256, 1975, 1976, 1977, 2999, 3000])
async def test_a_cursor_gives_exactly_what_the_file_holds(tmp_path, since):
    journal = Journal(tmp_path / "events.jsonl")
    for number in range(3000):
        journal.append(Said(text=str(number)), "a/b")
    journal.close()
    entries = await read_all(journal.cursor(since))
    assert [entry.seq for entry in entries] == list(range(since + 1, 3001))
    assert [entry.data for entry in entries] == journal.path.read_bytes().splitlines()[since:]


@pytest.mark.limit("Events kept outside a batch")
async def test_in_memory_old_events_expire():
    journal = Journal()
    for _ in range(10_005):
        journal.append(Said(), "")
    with pytest.raises(AriadneError, match="the oldest is 6"):
        journal.cursor(4)
    with pytest.raises(AriadneError, match="There is no event 20000"):
        journal.cursor(20_000)
    assert (await journal.cursor(5).read())[0].seq == 6


def test_transient_events_are_heard_but_not_numbered():
    journal, heard = Journal(), []
    with journal.listen(lambda event, entry: heard.append(json.loads(entry.data))):
        journal.append(ProcessOutput(stream="stdout", text="hi"), "a")
    assert "seq" not in heard[0] and heard[0]["text"] == "hi"
    assert journal.last_seq == 0


@pytest.mark.limit("An event of an agent or the solver in a journal")
def test_large_payloads_move_to_a_file_without_secrets_or_surrogates(tmp_path):
    journal = Journal(tmp_path / "events.jsonl", redactor=Redactor({"MY_TOKEN": "hunter2hunter2"}))
    journal.append(Said(text="hunter2hunter2 \udcff " + "x" * 20_000), "a")
    event = json.loads(journal.path.read_bytes())
    assert event["text"].startswith("[REDACTED] \\udcff x") and len(event["text"]) < 2000
    assert json.loads((tmp_path / event["payload"]).read_bytes())["text"].count("x") == 20_000


@pytest.mark.parametrize("secret", ['with"quote\\and\ttab', "sk-" + "x1" * 12])
def test_json_escapes_do_not_hide_a_secret_from_redaction(secret):
    journal, heard = Journal(redactor=Redactor({"MY_SECRET": 'with"quote\\and\ttab'})), []
    with journal.listen(lambda event, entry: heard.append(json.loads(entry.data)["text"])):
        journal.append(Said(text=f"a\n{secret}"), "")
    assert heard == ["a\n[REDACTED]"]


async def test_a_full_disk_is_raised_by_sync_and_loses_nothing_once_there_is_room(tmp_path):
    journal = Journal(tmp_path / "events.jsonl")
    real, full = os.dup(journal._fd), os.open("/dev/full", os.O_WRONLY)
    os.dup2(full, journal._fd)
    journal.append(Said(text="first"), "")
    with pytest.raises(OSError) as caught:
        await journal.sync()
    assert caught.value.errno == errno.ENOSPC
    os.dup2(real, journal._fd)
    journal.append(Said(text="second"), "")
    assert [json.loads(line)["seq"] for line in journal.path.read_bytes().splitlines()] == [1, 2]
