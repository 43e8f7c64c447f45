"""The words after `dualimpl sim FILE.cl` as a kernel's arguments."""

import math
import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dualimpl.binding import InOut
from dualimpl.cli.values import literal, load
from dualimpl.conformance.cases.data import noise
from dualimpl.conformance.job import argument_names
from dualimpl.images import ADDRESSING, FILTERS, Image, Sampler
from dualimpl.launch import Local, Parameter, Signature
from dualimpl.tensor import Out, Tensor

_GENERATED = re.compile(r"(arange|zeros|ones|random|out):(\d+(?:[x,]\d+)*)(?::(\w+))?")
_TENSOR_FIELD = r"_(?:(?:stride|step)_[xyzw]|offset_first_element_in_bytes)"


class KernelArguments:
    """`given` has a value for each name. A Compute Library tensor's parameters count as one."""

    def __init__(self, signature: Signature, options: Namespace) -> None:
        parameters, self.tensors = _fold_tensors(signature.parameters)
        self._names = {parameter.name: name for name, parameter in parameters.items()}
        self._names |= {name: name for name in parameters}
        words = _by_name(list(parameters), self._names, options.arguments)
        self.given = {
            name: _value(name, parameter, words[name], seed, is_tensor=name in self.tensors)
            for seed, (name, parameter) in enumerate(parameters.items())
        }
        self.outs = {name for name, word in words.items() if word.startswith("out:")}
        self.expected = {self._array_named("--expect", name): literal(text) for name, text in options.expect}
        self.steps = {self._tensor_named("--step", name): literal(text) for name, text in options.step}
        self.paddings = {
            self._tensor_named("--padding", name): literal(text) for name, text in options.padding
        }
        self.images = {name for name, parameter in parameters.items() if parameter.space == "image"}
        self.normalized = {self._array_named("--normalized", name) for name in options.normalized}
        if others := self.normalized - self.images:
            raise ValueError(f"--normalized: '{others.pop()}' is not an image")
        self.tolerance = {"rtol": options.rtol, "atol": options.atol}

    def values(self) -> list[Any]:
        return [self._wrapped(name, value) for name, value in self.given.items()]

    def _array_named(self, flag: str, name: str) -> str:
        arrays = [name for name, value in self.given.items() if isinstance(value, np.ndarray)]
        if self._names.get(name) not in arrays:
            raise ValueError(f"{flag}: '{name}' is not one of the kernel's arrays ({', '.join(arrays)})")
        return self._names[name]

    def _tensor_named(self, flag: str, name: str) -> str:
        if self._names.get(name) not in self.tensors:
            raise ValueError(f"{flag}: '{name}' is not a Compute Library tensor")
        return self._names[name]

    def _wrapped(self, name: str, value: Any) -> Any:
        if name in self.tensors:
            if not isinstance(value, np.ndarray):
                raise ValueError(f"'{name}' is a tensor, and needs an array")
            value = Tensor(value, self.steps.get(name, ()), self.paddings.get(name, 0))
        elif name in self.images and value is not None:
            value = Image(value, name in self.normalized)
        if name in self.outs or name in self.expected:
            return (Out if name in self.outs else InOut)(value, self.expected.get(name), **self.tolerance)
        return value


def _fold_tensors(parameters: Sequence[Parameter]) -> tuple[dict[str, Parameter], set[str]]:
    """The parameters that a user fills, by name, and the names of those that are tensors."""
    names = {parameter.name for parameter in parameters}
    folded: dict[str, Parameter] = {}
    tensors = set()
    inside = ""
    for parameter, name in zip(parameters, argument_names(parameters), strict=True):
        if inside and re.fullmatch(re.escape(inside) + _TENSOR_FIELD, parameter.name):
            inside = "" if parameter.name.endswith("bytes") else inside
            continue
        if name in folded:
            raise ValueError(f"two parameters go by the name '{name}': rename one")
        folded[name] = parameter
        if parameter.space != "value" and f"{name}_offset_first_element_in_bytes" in names:
            tensors.add(inside := name)
    return folded, tensors


def _by_name(names: list[str], spellings: Mapping[str, str], words: Sequence[str]) -> dict[str, str]:
    named, in_order = {}, []
    for word in words:
        name, equals, value = word.partition("=")
        name = spellings.get(name, name)
        if not equals or name not in names:
            in_order.append(word)
        elif name in named:
            raise ValueError(f"'{name}' is given twice")
        else:
            named[name] = value
    if len(words) != len(names):
        raise ValueError(
            f"the kernel takes {len(names)} arguments ({', '.join(names)}), but got {len(words)}"
        )
    return named | dict(zip((name for name in names if name not in named), in_order, strict=True))


def _value(name: str, parameter: Parameter, word: str, seed: int, *, is_tensor: bool) -> Any:
    if parameter.space == "local":
        if not (size := re.fullmatch(r"local:(\d+)", word)):
            raise ValueError(f"'{name}' is __local, and takes local:BYTES, not {word!r}")
        return Local(int(size[1]))
    if parameter.space == "value":
        if isinstance(value := literal(word), str):
            raise ValueError(f"'{name}' ({parameter.type_name}) takes a number, not {word!r}")
        return value
    if parameter.space == "sampler":
        return _sampler(name, word)
    if word == "null":
        return None
    if word.lower().endswith(".npy"):
        return load(word)
    if not (recipe := _GENERATED.fullmatch(word)):
        raise ValueError(f"'{name}' takes a .npy file, null, or an array such as arange:4x8, not {word!r}")
    kind, extents, type_name = recipe.groups()
    if parameter.space == "image":
        type_name = type_name or "float32"
    # A tensor's pointer is to bytes, whatever its elements are.
    if not type_name and (parameter.dtype is None or (is_tensor and parameter.dtype.itemsize == 1)):
        raise ValueError(
            f"'{name}' is declared as {parameter.type_name}, which does not say what its elements are: "
            f"give their type, as in {word}:float32"
        )
    dtype = np.dtype(type_name or parameter.dtype)
    return _generated(kind, (*map(int, re.split("[x,]", extents)), *dtype.shape), dtype.base, seed)


def _sampler(name: str, word: str) -> Sampler:
    settings: dict[str, dict[str, Any]] = {"normalized": {"normalized": True}}
    settings |= {mode: {"addressing": mode} for mode in ADDRESSING} | {
        mode: {"filter": mode} for mode in FILTERS
    }
    prefix, _, rest = word.partition(":")
    modes = rest.split(",") if rest else []
    if prefix != "sampler" or not set(modes) <= set(settings):
        raise ValueError(f"'{name}' takes sampler:MODE,MODE with any of {', '.join(settings)}, not {word!r}")
    return Sampler(**{key: value for mode in modes for key, value in settings[mode].items()})


def _generated(kind: str, shape: tuple[int, ...], dtype: np.dtype[Any], seed: int) -> NDArray[Any]:
    if kind == "arange":
        return np.arange(math.prod(shape)).astype(dtype).reshape(shape)
    if kind == "random":
        return noise(shape, dtype, 100 if dtype.kind in "iu" else 1, seed)
    return np.ones(shape, dtype) if kind == "ones" else np.zeros(shape, dtype)
