"""A disk cache for things that are slow to make. It only ever saves time: nothing fails because of it.

An entry is a file that starts with a digest of its key and content, so a damaged or misplaced one is
made again. Entries appear by renaming, so several processes can share the folder.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

MOST_ENTRIES = 20_000  # of each kind; past that, the half that was used longest ago goes


def directory() -> Path:
    """Where the cache lives. DUALIMPL_CACHE_DIR overrides the platform's usual place."""
    return Path(os.environ.get("DUALIMPL_CACHE_DIR") or user_cache_path("dualimpl", appauthor=False))


def cached(kind: str, key: str | bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` returns, from disk if it was stored before. `key` must cover all that it depends on."""
    content = stored(kind, key)
    if content is not None:
        return content
    content, path = make(), _path(kind, key)
    name = path.name
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(_seal(name, content) + b"\n" + content)
            draft.replace(path)
        if name.startswith("00"):  # Listing the folder takes too long to do for every entry.
            _prune(path.parent)
    return content


def stored(kind: str, key: str | bytes) -> bytes | None:
    """An entry, if the cache has it."""
    path = _path(kind, key)
    with suppress(OSError):
        seal, _, content = path.read_bytes().partition(b"\n")
        if seal == _seal(path.name, content):
            with suppress(OSError):
                os.utime(path)
            return content
    return None


def _path(kind: str, key: str | bytes) -> Path:
    return (
        directory()
        / kind
        / sha256(key.encode(errors="surrogatepass") if isinstance(key, str) else key).hexdigest()
    )


def _prune(folder: Path) -> None:
    entries = list(os.scandir(folder))
    if len(entries) > MOST_ENTRIES:
        files = sorted(
            (entry for entry in entries if entry.is_file()), key=lambda entry: entry.stat().st_mtime_ns
        )
        for entry in files[: -MOST_ENTRIES // 2]:
            Path(entry).unlink(missing_ok=True)


def _seal(name: str, content: bytes) -> bytes:
    return sha256(name.encode() + content).hexdigest().encode()
