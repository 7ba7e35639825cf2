"""Commands that only read work on runs that cannot be written to."""

import ctypes
import os
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

import harness
from tests.support.boards import files_of, only_board
from tests.support.runs import prefers_longer, run, saying
from tests.support.scripted import script

CAPABILITIES_VERSION = 0x20080522
OVERRIDE_PERMISSIONS = 1 << 1


@contextmanager
def bound_by_permissions():
    """Root ignores them, unless it sets aside the capability to."""
    if os.geteuid():
        yield
        return
    libc, held = ctypes.CDLL(None), (ctypes.c_uint32 * 6)()
    header = ctypes.create_string_buffer(struct.pack("Ii", CAPABILITIES_VERSION, 0))
    assert libc.capget(header, held) == 0
    assert libc.capset(header, (ctypes.c_uint32 * 6)(held[0] & ~OVERRIDE_PERMISSIONS, *held[1:])) == 0
    try:
        yield
    finally:
        libc.capset(header, held)


@contextmanager
def read_only(folder):
    modes = {path: path.stat().st_mode for path in (Path(folder), *Path(folder).rglob("*"))}
    before = files_of(folder)
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        with bound_by_permissions():
            with pytest.raises(PermissionError):
                Path(folder, "probe").touch()
            yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)
    assert files_of(folder) == before


def test_every_reading_command_gives_what_it_gives_on_writable_runs(cli):
    run("a")
    saying("b", "Hello.")
    commands = ["compare runs/a runs/b --seeds --json", "compare runs/b constant --json", "analyse runs/a --json"]
    commands += ["leaderboard --json", "leaderboard --format csv"]
    with read_only("runs"):
        found = [cli(command) for command in commands]
        assert "is not saved" in cli("compare runs/a runs/b").out
        for command in ("leaderboard --html out --export shared", "rate export runs/a runs/b --format csv --limit 3"):
            assert cli(command).status == 0, command
    assert [(each.status, each.out) for each in found] == [(0, cli(command).out) for command in commands]


def test_verdicts_on_read_only_runs_are_kept_and_never_bought_twice(cli):
    a, b, asked = run("a"), saying("b", "Hello."), []
    judge = script("judge", lambda request: asked.append(request) or prefers_longer(request))
    harness.compare(a, b, judge=judge, limit=10, cache=False)
    with read_only("runs"):
        found = harness.compare(a, b, judge=judge, cache=False)
        assert harness.compare(a, b, judge=judge, cache=False).metrics == found.metrics
        assert [match["pairs"] for match in only_board(cli)["comparisons"]] == [43]
    assert len(asked) == 2 * 43
    assert len(found.file.with_suffix(".jsonl").read_text().splitlines()) == 43
    harness.compare(a, b, judge=judge, cache=False)
    assert len(asked) == 2 * 43


def test_a_command_that_must_write_says_so(cli):
    run("a")
    with read_only("runs"):
        refused = cli("score runs/a")
    assert (refused.status, "runs/a is read-only. Use a copy" in refused.err) == (2, True)
