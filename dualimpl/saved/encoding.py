"""A Launch as JSON values. Reading checks every value, since the file may be damaged."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from dualimpl.images import FORMATS, KINDS, ImageFormat, Sampler
from dualimpl.launch import Argument, Launch, Local, Pointer, Program, SourceFile
from dualimpl.profiles import DeviceProfile, profile_for
from dualimpl.tensor import View

Json = dict[str, Any]
Store = Callable[[str, bytes], str]
"""Keeps a source file, given its name and content, and returns what `Fetch` needs to get it back."""
Fetch = Callable[[str], bytes]
T = TypeVar("T")

_PLAIN_TYPE = re.compile(r"[<|][biufcV]\d{1,9}")
_ROLES = get_args(get_type_hints(Pointer)["role"])


def encode_launch(launch: Launch, store: Store) -> Json:
    return {
        "kernel": launch.kernel,
        "global_size": launch.global_size,
        "local_size": launch.local_size,
        "global_offset": launch.global_offset,
        "arguments": [_encode_argument(argument) for argument in launch.args],
        "indirect": [_encode_argument(pointer) for pointer in launch.indirect],
        "program": encode_program(launch.program, store),
        "device": asdict(launch.program.profile),
    }


def decode_launch(record: Json, fetch: Fetch, buffer_sizes: list[int]) -> Launch:
    return Launch(
        decode_program(record["program"], fetch, _decode_profile(record["device"])),
        typed(record["kernel"], str),
        _counts(record["global_size"]),
        record["local_size"] and _counts(record["local_size"]),
        tuple(_decode_argument(argument, buffer_sizes) for argument in record["arguments"]),
        record["global_offset"] and _counts(record["global_offset"]),
        tuple(typed(_decode_argument(one, buffer_sizes), Pointer) for one in record.get("indirect", ())),
    )


def encode_program(program: Program, store: Store) -> Json:
    """The program must be frozen."""
    assert program.files is not None
    if isinstance(program.source, str):
        source = {"name": program.name, "text": store(program.name, program.source.encode(errors="replace"))}
    else:
        source = {"path": str(program.source)}
    return source | {
        "options": program.options,
        "files": [
            {"path": file.path, "real_path": file.real_path, "content": store(file.path, file.content)}
            for file in program.files
        ],
        "linked": [encode_program(unit, store) for unit in program.linked],
    }


def decode_program(record: Json, fetch: Fetch, profile: DeviceProfile) -> Program:
    is_text = "text" in record
    return Program(
        fetch(record["text"]).decode(errors="replace") if is_text else Path(record["path"]),
        tuple(typed(word, str) for word in typed(record["options"], list)),
        profile,
        typed(record["name"], str) if is_text else "<source>",
        tuple(
            SourceFile(typed(file["path"], str), fetch(file["content"]), typed(file["real_path"], str))
            for file in record["files"]
        ),
        tuple(decode_program(unit, fetch, profile) for unit in record["linked"]),
    )


def typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{str(value)[:40]!r} is not of the type {kind.__name__}")
    return value


def _counts(values: Any, least: int = 0) -> tuple[int, ...]:
    if not all(least <= typed(value, int) < 1 << 63 for value in typed(values, list)):
        raise ValueError(f"{values} is out of range")
    return tuple(values)


def _decode_profile(record: Json) -> DeviceProfile:
    profile = DeviceProfile.from_dict(record)
    for word in (profile.name, profile.vendor, *profile.extensions, *profile.features, *profile.macros):
        typed(word, str)
    _counts([*profile.language_versions, profile.version or 0, max(profile.language_versions)])
    return profile_for(profile, typed(profile.sub_group_size, int))


def _encode_argument(argument: Argument) -> Json:
    if argument is None:
        return {"kind": "null"}
    if isinstance(argument, Local):
        return {"kind": "local", "bytes": argument.nbytes}
    if isinstance(argument, Pointer):
        place = {"buffer": argument.buffer, "start": argument.start, "role": argument.role}
        image = argument.image and asdict(argument.image)
        return {
            "kind": "pointer",
            **place,
            "view": _encode_view(argument.view),
            "image": image,
            "write_only": argument.write_only,
        }
    if isinstance(argument, Sampler):
        return {"kind": "sampler", **asdict(argument)}
    return {"kind": "value", "type": _encode_type(argument.dtype), "hex": argument.tobytes().hex()}


def _decode_argument(record: Json, buffer_sizes: list[int]) -> Argument:
    match record["kind"]:
        case "null":
            return None
        case "local":
            return Local(*_counts([record["bytes"]], least=1))
        case "value":
            values: list[np.generic] = list(
                np.frombuffer(bytes.fromhex(record["hex"]), _decode_type(record["type"]))
            )
            (value,) = values
            return value
        case "pointer":
            buffer, start = _counts([record["buffer"], record["start"]])
            view = _decode_view(record["view"], buffer_sizes[buffer])
            if record["role"] not in _ROLES or start > buffer_sizes[buffer]:
                raise ValueError(f"a pointer has no valid role or start: {record['role']!r}, {start}")
            image = record["image"] and _decode_image(record["image"], view)
            return Pointer(buffer, view, record["role"], start, image, typed(record["write_only"], bool))
        case "sampler":
            return Sampler(bool(record["normalized"]), record["addressing"], record["filter"])
    raise ValueError(f"no argument is of the kind {record['kind']!r}")


def _decode_image(record: Json, view: View) -> ImageFormat:
    image = ImageFormat(record["kind"], record["order"], record["channel_type"])
    if image.kind not in KINDS or (image.order, image.channel_type) not in FORMATS:
        raise ValueError(f"{record} is no image format")
    rank = len(KINDS[image.kind])
    pixels = image.view(view.shape[:rank])
    if len(view.shape) < rank or (view.dtype, view.size) != (pixels.dtype, pixels.size):
        raise ValueError(f"an array of shape {view.shape} is no {image.kind} of {image.order}")
    return image


def _encode_view(view: View) -> Json:
    layout = {"shape": view.shape, "strides": view.strides, "offset": view.offset, "padding": view.padding}
    return {"type": _encode_type(view.dtype), **layout}


def _decode_view(record: Json, buffer_size: int) -> View:
    shape, strides = _counts(record["shape"]), _counts(record["strides"], least=-(1 << 63))
    padding = tuple((before, after) for before, after in map(_counts, record["padding"]))
    view = View(_decode_type(record["type"]), shape, strides, typed(record["offset"], int), padding)
    first, end = view.with_padding().span()
    if len(shape) != len(strides) or first < 0 or end > buffer_size:
        raise ValueError(f"an array of shape {shape} does not fit its buffer of {buffer_size:,} bytes")
    return view


def _encode_type(dtype: np.dtype[Any]) -> str | Json:
    if dtype.subdtype:
        return {"element": _encode_type(dtype.base), "shape": dtype.shape}
    if dtype.fields is None:
        return dtype.str
    members = [[name, field[1], _encode_type(field[0])] for name, field in dtype.fields.items()]
    return {"bytes": dtype.itemsize, "members": members}


def _decode_type(record: str | Json) -> np.dtype[Any]:
    if isinstance(record, str):
        if not _PLAIN_TYPE.fullmatch(record):
            raise ValueError(f"{record!r} is not a type of plain data")
        return np.dtype(record)
    if "element" in record:
        return np.dtype((_decode_type(record["element"]), _counts(record["shape"])))
    members = record["members"]
    return np.dtype(
        {
            "names": [name for name, _, _ in members],
            "offsets": [offset for _, offset, _ in members],
            "formats": [_decode_type(type_) for _, _, type_ in members],
            "itemsize": record["bytes"],
        }
    )
