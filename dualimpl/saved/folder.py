"""Writes and reads the folder of a saved launch."""

import io
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.frontend.includes import freeze
from dualimpl.launch import HostMemory, Launch, Limits
from dualimpl.saved.encoding import Json, decode_launch, encode_launch, typed
from dualimpl.tensor import Bytes

FORMAT, VERSION = "dualimpl saved launch", 1

_INDEX = "launch.json"
_STATES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Expected:
    """What an argument should hold afterwards. Without tolerances it is compared bit for bit."""

    values: NDArray[Any]
    rtol: float | None = None
    atol: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class SavedLaunch:
    """A launch, and the memory that it starts with.

    `defined` is empty, or has for each buffer what `simulate` takes. `variables` are those at program scope
    that earlier launches have set. `expected` goes by the argument's place.
    """

    launch: Launch
    memory: HostMemory
    defined: Sequence[Bytes | None] = ()
    variables: Mapping[str, Bytes] = field(default_factory=dict)
    expected: Mapping[int, Expected] = field(default_factory=dict)

    def save(self, folder: str | os.PathLike[str]) -> None:
        save(folder, self)


def is_saved_launch(folder: str | os.PathLike[str]) -> bool:
    return Path(folder, _INDEX).is_file()


def check_destination(folder: str | os.PathLike[str]) -> None:
    """Only an empty folder or an untouched saved launch may be replaced, so that nobody's files are lost."""
    path = Path(folder)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        checksums = json.loads((path / _INDEX).read_bytes())["checksums"]
        files = [file for file in path.rglob("*") if not file.is_dir() and file != path / _INDEX]
        if all(
            checksums[file.relative_to(path).as_posix()] == zlib.crc32(file.read_bytes()) for file in files
        ):
            return
    except (OSError, ValueError, LookupError, TypeError):
        pass
    raise FileExistsError(f"{folder} holds other files than a saved launch's; name a new or empty folder")


def save(folder: str | os.PathLike[str], saved: SavedLaunch, limits: Limits = Limits()) -> None:
    """The folder is written whole or not at all. The program's files are read as they are now."""
    check_destination(folder)
    target = Path(folder).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    launch = replace(saved.launch, program=freeze(saved.launch.program, limits))
    with TemporaryDirectory(dir=target.parent, prefix=".dualimpl-") as scratch:
        draft = Path(scratch, "new")
        _write(draft, replace(saved, launch=launch))
        if target.exists():
            target.replace(Path(scratch, "old"))
        draft.replace(target)


def load(folder: str | os.PathLike[str]) -> SavedLaunch:
    """Raises ValueError if the folder is no saved launch, is damaged, or comes from a later version."""
    if not is_saved_launch(folder):
        raise ValueError(f"{folder} is not a saved launch: it has no {_INDEX}")
    root = Path(folder).resolve()
    try:
        index = json.loads(_content(root, _INDEX))
        if index["format"] != FORMAT:
            raise ValueError(f"{_INDEX} is of another format")
        if (version := typed(index["version"], int)) <= VERSION:
            return _read(root, index)
    except KeyError as error:
        raise ValueError(f"the saved launch {folder} is damaged: {_INDEX} lacks {error}") from None
    except (
        OSError,
        ValueError,
        TypeError,
        IndexError,
        AttributeError,
        OverflowError,
        RecursionError,
        EOFError,
    ) as error:
        raise ValueError(f"the saved launch {folder} is damaged: {error}") from None
    raise ValueError(f"{folder} is in version {version} of the format; this dualimpl reads up to {VERSION}")


def _write(root: Path, saved: SavedLaunch) -> None:
    checksums: dict[str, int] = {}

    def put(name: str, content: Any) -> str:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        checksums[name] = zlib.crc32(content)
        return name

    def put_source(path: str, content: bytes) -> str:
        name = re.sub(r"[^\w.-]", "", PurePath(path).name, flags=re.ASCII)[-80:]
        return put(f"sources/{len(checksums)}-{name if '.' in name else name + '.cl'}", content)

    def put_expected(place: int, expected: Expected) -> Json:
        np.save(content := io.BytesIO(), expected.values, allow_pickle=False)
        file = put(f"expected/{place}.npy", content.getvalue())
        return {"argument": place, "values": file, "rtol": expected.rtol, "atol": expected.atol}

    index = {"format": FORMAT, "version": VERSION, **encode_launch(saved.launch, put_source)}
    index["buffers"] = [
        {
            "content": put(f"buffers/{number}.bin", data),
            "defined": None if states is None else put(f"buffers/{number}.defined.bin", states),
        }
        for number, (data, states) in enumerate(
            zip(saved.memory, saved.defined or [None] * len(saved.memory), strict=True)
        )
    ]
    index["variables"] = {
        name: put(f"variables/{number}.bin", data)
        for number, (name, data) in enumerate(saved.variables.items())
    }
    index["expected"] = [put_expected(place, expected) for place, expected in saved.expected.items()]
    (root / _INDEX).write_text(json.dumps(index | {"checksums": checksums}, indent=1, default=int) + "\n")


def _read(root: Path, index: Json) -> SavedLaunch:
    def array(name: str) -> Bytes:
        content = _content(root, name)
        if zlib.crc32(content) != index["checksums"][name]:
            raise ValueError(f"{name} has changed since it was saved")
        return np.frombuffer(bytearray(content), np.uint8)

    memory = [array(buffer["content"]) for buffer in index["buffers"]]
    defined = [None if buffer["defined"] is None else array(buffer["defined"]) for buffer in index["buffers"]]
    for data, states in zip(memory, defined, strict=True):
        if states is not None and (states.size != data.size or states.max(initial=0) >= _STATES):
            raise ValueError("a buffer and its map of defined bytes do not go together")
    # Sources have no check, so that a mend can be tried on them.
    launch = decode_launch(index, lambda name: _content(root, name), [data.size for data in memory])
    expected = {
        range(len(launch.args))[record["argument"]]: Expected(
            np.lib.format.read_array(io.BytesIO(array(record["values"]).data), allow_pickle=False),
            *(None if record[name] is None else float(record[name]) for name in ("rtol", "atol")),
        )
        for record in index["expected"]
    }
    variables = {name: array(file) for name, file in index["variables"].items()}
    return SavedLaunch(launch, memory, defined, variables, expected)


def _content(root: Path, name: str) -> bytes:
    path = (root / name).resolve()
    if not path.is_relative_to(root):
        raise ValueError(f"{name} lies outside the folder")
    if not path.is_file():
        raise ValueError(f"{name} is missing")
    return path.read_bytes()
