import stat
import tracemalloc

import pytest

from ariadne_kit.runtime import OutputLog, Redactor

ENVIRON = {
    "SERVICE_TOKEN": "correct-horse-battery",
    "SHORT_TOKEN": "abc",
    "GIT_AUTHOR_NAME": "Some Longer Name",
    "MULTI_SECRET": "first-line-of-it\nsecond-line-of-it",
}
REDACTOR = Redactor(ENVIRON)
KEY = "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEA\nabcd==\n-----END RSA PRIVATE KEY-----"
HIDDEN = {
    "a correct-horse-battery b": "a [REDACTED] b",
    "first-line-of-it\nsecond-line-of-it": "[REDACTED]\n[REDACTED]",
    "DB_PASSWORD=hunter2hunter2 next": "DB_PASSWORD=[REDACTED] next",
    '{"apiKey": "abcdefgh1234"}': '{"apiKey": "[REDACTED]"}',
    "aws_secret_access_key = wJalrXUtnFEMI/K7MDENG": "aws_secret_access_key = [REDACTED]",
    "Authorization: Bearer abc.def.ghi": "Authorization: Bearer [REDACTED]",
    f"use sk-{'x1' * 12} now": "use [REDACTED] now",
    f"ghp_{'x1' * 16}": "[REDACTED]",
    "postgres://app:s3cr3ts3cr3t@db/x": "postgres://app:[REDACTED]@db/x",
    f"before\n{KEY}\nafter": "before\n[REDACTED]\nafter",
}


@pytest.mark.parametrize(("text", "expected"), HIDDEN.items())
def test_secrets_are_hidden_wherever_the_stream_is_split(text, expected):
    for split in range(len(text)):
        log = OutputLog(None, REDACTOR)
        log.write(text[:split].encode())
        log.write(text[split:].encode())
        assert log.close().text == expected


@pytest.mark.parametrize(
    "text",
    [
        "abc by Some Longer Name",
        '{"input_tokens": 123456789}',
        "token = self.next_token",
        "password = read_password(prompt)",
        "task-with-a-rather-long-name",
        "12 passed: everything",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert REDACTOR.redact_text(text) == text


def test_secret_flags_are_masked():
    argv = ["tool", "--api-key", "abc", "--token=xyz", "--max-tokens", "5"]
    assert REDACTOR.redact_arguments(argv)[2:] == [
        "[REDACTED]", "--token=[REDACTED]", "--max-tokens", "5",
    ]  # fmt: skip


@pytest.mark.parametrize("secret", [b"correct-horse-battery", b"password=correct-horse-staple"])
@pytest.mark.parametrize("chunk", [997, 4096, 65536])
def test_secrets_are_hidden_in_an_endless_line_and_around_the_gap(tmp_path, chunk, secret):
    data = (secret + b" " * 7) * 20_000
    log = OutputLog(tmp_path / "log", REDACTOR, limit=200_000)
    for start in range(0, len(data), chunk):
        log.write(data[start : start + chunk])
    log.close()
    stored = (tmp_path / "log").read_bytes()
    assert b"left out" in stored and len(stored) <= 200_000
    assert not any(part in stored for part in (b"corr", b"horse", b"tery", b"aple"))


def test_a_flood_costs_constant_memory_and_keeps_both_ends(tmp_path):
    log = OutputLog(tmp_path / "log", REDACTOR, limit=2**20)
    tracemalloc.start()
    log.write(b"first\n")
    for _ in range(3200):
        log.write(bytes(65536))
    log.write(b"last\n")
    preview = log.close()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stored = (tmp_path / "log").read_bytes()
    assert peak < 3 * 2**20
    assert stored.startswith(b"first\n") and stored.endswith(b"last\n") and len(stored) <= 2**20
    assert (len(preview.head), len(preview.tail), preview.bytes) == (4096, 12288, 3200 * 65536 + 11)
    assert stat.S_IMODE((tmp_path / "log").stat().st_mode) == 0o600


def test_bytes_are_stored_as_they_came(tmp_path):
    log = OutputLog(tmp_path / "log", REDACTOR)
    log.write(b"\xff\xfe")
    assert log.close().had_decoding_replacement
    assert (tmp_path / "log").read_bytes() == b"\xff\xfe"


def test_a_preview_does_not_blame_the_command_for_its_own_cuts():
    log = OutputLog(None, REDACTOR)
    log.write("€".encode() * 3000)
    preview = log.close()
    assert preview.text == "€" * 3000 and not preview.had_decoding_replacement
