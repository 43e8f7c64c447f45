import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from dualimpl.cache import cached


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DUALIMPL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_entry_is_made_once_for_its_kind_and_key():
    assert cached("a", "key", lambda: b"first\nline") == b"first\nline"
    assert cached("a", b"key", lambda: b"second") == b"first\nline"
    assert cached("a", "other", lambda: b"") == b""
    assert cached("b", "key", lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda x: b"", lambda x: x[:-1], lambda x: x + b"!", lambda x: x[::-1]])
def test_a_damaged_entry_is_mended(folder, damage):
    cached("a", "key", lambda: b"content")
    [entry] = (folder / "a").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached("a", "key", lambda: b"again") == b"again"
    assert cached("a", "key", lambda: b"once more") == b"again"


def test_a_cache_that_cannot_be_written_only_costs_time(folder):
    folder.write_text("a file in the folder's place")
    assert [cached("a", "key", lambda n=n: n) for n in (b"1", b"2")] == [b"1", b"2"]


def test_the_makers_own_error_gets_through(folder):
    with pytest.raises(FileNotFoundError):
        cached("a", "key", (folder / "missing").read_bytes)


def test_racing_writers_leave_one_whole_entry(folder):
    content = os.urandom(1 << 18)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cached("a", "key", lambda: content), range(32))) == {content}
    assert len(list((folder / "a").iterdir())) == 1


def test_a_full_cache_drops_what_was_used_longest_ago(folder, monkeypatch):
    monkeypatch.setattr("dualimpl.cache.MOST_ENTRIES", 1000)
    cached("a", "idle", lambda: b"old")
    for n in range(2000):
        cached("a", str(n), lambda: b"")
        assert cached("a", "busy", lambda n=n: str(n).encode()) == b"0"
    assert len(list((folder / "a").iterdir())) < 1500
    assert cached("a", "idle", lambda: b"new") == b"new"
