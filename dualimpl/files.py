"""Files that users ask for."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file so that it holds either all of `content` or what it held before."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or /dev/stdout must not be replaced
        Path(path).write_bytes(content)
        return
    target = Path(path).resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".dualimpl-") as scratch:
            draft = Path(scratch, "draft")
            draft.write_bytes(content)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def require_replaceable(path: Path, contents: str, start: bytes) -> None:
    """Whoever takes an option for a bare flag gives it the next word, which may be their source file."""
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) not in (b"", start):
                raise ValueError(f"{path} holds something else than {contents}; name a new file to write")
