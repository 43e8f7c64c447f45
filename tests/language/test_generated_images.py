"""Image reads and writes, against a plain model of the specification and against the device.

By default every format, kind of image and sampler occurs. DUALIMPL_ALL_IMAGES=1 tries every combination.
"""

import itertools
import math
import os

import numpy as np
import pytest

import dualimpl as di
from dualimpl.conformance.images import FILTER_ERROR
from dualimpl.errors import LaunchRefused
from dualimpl.images import ADDRESSING, CHANNEL_TYPES, FORMATS, KINDS, ORDERS

EVERYTHING = bool(os.environ.get("DUALIMPL_ALL_IMAGES"))

SOURCE = """
#ifdef cl_khr_3d_image_writes
#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable
#endif
#define I get_global_id(0)
#ifdef SAMPLED
kernel void at_floats(read_only KIND image, sampler_t sampler, global const float4 *at, global COLOR *out) {
    out[I] = READ(image, sampler, at[I].LANES);
}
kernel void at_integers(read_only KIND image, sampler_t sampler, global const int4 *at, global COLOR *out) {
    out[I] = READ(image, sampler, at[I].LANES);
}
#endif
kernel void plainly(read_only KIND image, global const int4 *at, global COLOR *out) {
    out[I] = READ(image, at[I].LANES);
}
kernel void paint(write_only KIND image, global const int4 *at, global const COLOR *colors) {
    WRITE(image, at[I].LANES, colors[I]);
}"""

SAMPLERS = [
    di.Sampler(normalized, addressing, filter_)
    for normalized, addressing, filter_ in itertools.product([False, True], ADDRESSING, ["nearest", "linear"])
    if normalized or "repeat" not in addressing
]
# A power of two keeps normalized coordinates exact, so that no device may pick the next pixel.
SIZES = {
    False: {"width": 5, "height": 3, "depth": 2, "layers": 3},
    True: {"width": 4, "height": 2, "depth": 8, "layers": 3},
}


def cases():
    """Each has a kind, an order, a channel type, and the samplers to try."""
    colors, depths = ([kind for kind in KINDS if ("depth" in kind) == wanted] for wanted in (False, True))
    samplers = itertools.cycle(SAMPLERS)
    for place, (order, channel_type) in enumerate(FORMATS):
        kinds = depths if order == "DEPTH" else colors
        if EVERYTHING:
            yield from (Case(kind, order, channel_type, SAMPLERS) for kind in kinds)
        elif order == "RGBA" or place % 5 == 0 or order in ("DEPTH", "sRGBA"):
            kind = kinds[(place + place // 12) % len(kinds)]
            count = 6 if channel_type == "FLOAT" else 2
            yield Case(kind, order, channel_type, list(itertools.islice(samplers, count)))


class Case:
    def __init__(self, kind, order, channel_type, samplers):
        self.kind, self.order, self.channel_type = kind, order, channel_type
        self.axes, self.channels, self.stored = (
            KINDS[kind][::-1],
            ORDERS[order].channels,
            CHANNEL_TYPES[channel_type],
        )
        self.is_real = self.stored.normalized or self.stored.dtype.kind == "f"
        self.lane = np.dtype("f4" if self.is_real else self.stored.dtype.kind + "4")
        self.samplers = [
            sampler
            for sampler in samplers
            if kind != "image1d_buffer_t" and (self.is_real or sampler.filter == "nearest")
        ]
        self.random = np.random.default_rng(0)

    def __str__(self):
        return f"{self.kind}-{self.order}-{self.channel_type}"

    def kernel(self, name):
        ending, color = {"f": ("f", "float4"), "i": ("i", "int4"), "u": ("ui", "uint4")}[self.lane.kind]
        macros = {
            "KIND": self.kind,
            "LANES": ["x", "xy", "xyzw"][len(self.axes) - 1],
            "COLOR": "float" if self.order == "DEPTH" else color,
            "READ": f"read_image{ending}",
            "WRITE": f"write_image{ending}",
            "SAMPLED" if self.kind != "image1d_buffer_t" else "UNSAMPLED": 1,
        }
        return di.Kernel(SOURCE, name, [f"-D{name}={value}" for name, value in macros.items()])

    def pixels(self, normalized=False):
        shape = (*(SIZES[normalized][axis] for axis in reversed(self.axes)), len(self.channels))
        if self.stored.dtype.kind == "f":
            return self.random.uniform(-1, 1, shape).astype(self.stored.dtype)
        limits = np.iinfo(self.stored.dtype)
        pixels = self.random.integers(limits.min, limits.max, shape, self.stored.dtype, endpoint=True)
        pixels.flat[:2] = limits.min, limits.max
        return pixels

    def image(self, pixels):
        return di.Image(pixels, self.stored.normalized, order=self.order)

    def coordinates(self, choices, dtype):
        """Every choice along each axis occurs, with others along the rest."""
        count = 4 * max(map(len, choices))
        at = np.zeros((count, 4), dtype)
        for axis, values in enumerate(choices):
            at[:, axis] = self.random.permutation(np.resize(values, count))
        return at

    def edges(self, sampler, is_float):
        choices = []
        for axis in self.axes:
            size = SIZES[sampler.normalized][axis]
            values = np.arange(-2 * size - 1, 2 * size + 2, 0.25 if is_float else 1)
            if axis == "layers":  # Versions of the specification round a tie differently.
                values = values[values % 1 != 0.5]
            elif sampler.addressing == "none":
                margin = 0.5 if sampler.filter == "linear" else 0
                values = values[(values >= margin) & (values <= size - margin) & (values < size)]
            choices.append(values / size if sampler.normalized and axis != "layers" else values)
        return self.coordinates(choices, "f4" if is_float else "i4")

    # The model

    def color(self, stored):
        values = stored.astype("f8")
        if self.stored.normalized:
            values = np.maximum(values / np.iinfo(stored.dtype).max, -1)
        if self.order == "sRGBA":
            values[:3] = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in values[:3]]
        named = dict(zip(self.channels, values, strict=True))
        grey = named.get("i", named.get("l", 0))
        return np.array([*(named.get(name, grey) for name in "rgb"), named.get("a", named.get("i", 1))])

    def sample(self, pixels, sampler, at):
        total = np.zeros(4)
        sizes = pixels.shape[-2::-1]
        for taps in itertools.product(*map(taps_along, self.axes, sizes, at, itertools.repeat(sampler))):
            index = tuple(place for place, _ in taps)
            is_inside = all(0 <= place < size for place, size in zip(index, sizes, strict=True))
            stored = pixels[index[::-1]] if is_inside else np.zeros(len(self.channels), pixels.dtype)
            total += math.prod(weight for _, weight in taps) * self.color(stored)
        return total[:1] if self.order == "DEPTH" else total

    def written(self, colors):
        places = ["rgba".index(name) if name in "rgba" else 0 for name in self.channels]
        values = colors.astype("f8")[:, places]
        if self.order == "sRGBA":
            linear = np.clip(values[:, :3], 0, 1)
            values[:, :3] = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        if self.stored.dtype.kind == "f":
            return values.astype(self.stored.dtype)
        limits = np.iinfo(self.stored.dtype)
        scaled = np.rint(values * limits.max) if self.stored.normalized else values
        return np.clip(scaled, limits.min, limits.max).astype(self.stored.dtype)


def taps_along(axis, size, s, sampler):
    """The pixels that a coordinate takes along one axis, with their weights."""
    s = float(s)
    if axis == "layers":
        return [(min(max(round(s), 0), size - 1), 1)]
    if sampler.addressing == "repeat":
        s %= 1
    if sampler.addressing == "mirrored_repeat":
        s = abs(s - 2 * round(s / 2))
    u = s * size if sampler.normalized else s
    if sampler.filter == "linear":
        first, fraction = divmod(u - 0.5, 1)
        taps = [(int(first), 1 - fraction), (int(first) + 1, fraction)]
    else:
        taps = [(math.floor(u), 1)]
    if sampler.addressing == "repeat":
        return [(place % size, weight) for place, weight in taps]
    if sampler.addressing in ("clamp_to_edge", "mirrored_repeat"):
        return [(min(max(place, 0), size - 1), weight) for place, weight in taps]
    return taps


@pytest.fixture(params=["simulate", "run"])
def execute(request):
    """Runs a kernel. It skips the test if the device lacks the format."""
    device = request.getfixturevalue("device") if request.param == "run" else None

    def launch(case, name, count, *arguments):
        if case.order == "DEPTH" and device and "cl_khr_depth_images" not in device.extensions:
            pytest.skip("the device has no depth images")
        if launch.is_pocl and (len(case.channels), case.channel_type) == (1, "HALF_FLOAT"):
            pytest.skip("PoCL 3 misreads halves in one channel")
        try:
            getattr(case.kernel(name), request.param)(count, 1, *arguments)
        except LaunchRefused as refusal:
            if " has no image" not in str(refusal):
                raise
            pytest.skip("the device lacks the format")

    launch.is_device = device is not None
    launch.is_pocl = launch.is_device and "Portable" in device.handle.platform.name
    launch.is_nvidia = launch.is_device and "NVIDIA" in device.handle.platform.name
    return launch


@pytest.mark.parametrize("case", list(cases()), ids=str)
def test_reads(case, execute):
    def compare(name, sampler, at, *given):
        if execute.is_pocl and sampler.normalized and "layers" in case.axes:
            return  # PoCL 3 takes the layer for a normalized coordinate.
        pixels = case.pixels(sampler.normalized)
        if execute.is_nvidia and (sampler.addressing, sampler.filter) == ("mirrored_repeat", "nearest"):
            at = at + np.float32(2**-6)  # Exactly between two pixels of a mirrored copy, it takes the other.
        out = np.zeros((len(at), 1 if case.order == "DEPTH" else 4), case.lane)
        execute(case, name, len(at), case.image(pixels), *given, at, di.Out(out))
        expected = np.array([case.sample(pixels, sampler, one) for one in at])
        if execute.is_pocl and case.order in ("R", "RG"):  # It often gives 0 for the alpha that they lack.
            out, expected = out[:, :3], expected[:, :3]
        # The specification leaves a linear filter's precision open, and allows sRGB half a step.
        is_rough = execute.is_device and (sampler.filter == "linear" or case.order == "sRGBA")
        rtol, atol = (
            (0, 0)
            if not case.is_real
            else (0, FILTER_ERROR)
            if is_rough
            else (2e-7, 2e-7 * (sampler.filter == "linear"))
        )
        np.testing.assert_allclose(out, expected, rtol, atol, err_msg=f"{name} with {sampler}")

    unsampled = di.Sampler(addressing="none")
    compare("plainly", unsampled, case.coordinates([range(SIZES[False][axis]) for axis in case.axes], "i4"))
    for sampler in case.samplers:
        compare("at_floats", sampler, case.edges(sampler, is_float=True), sampler)
        if not sampler.normalized and sampler.filter == "nearest":
            compare("at_integers", sampler, case.edges(sampler, is_float=False), sampler)


@pytest.mark.parametrize("case", list(cases()), ids=str)
def test_writes(case, execute):
    pixels = case.pixels()
    at = np.zeros((pixels.size // len(case.channels), 4), "i4")
    at[:, : len(case.axes)] = [index[::-1] for index in np.ndindex(pixels.shape[:-1])]
    shape = len(at), 1 if case.order == "DEPTH" else 4
    if case.is_real:
        colors = case.random.uniform(-1.2, 1.2, shape).astype("f4")
    else:
        colors = case.random.integers(0, 1 << 32, shape, "u4").view(case.lane) >> case.random.integers(
            0, 32, shape
        ).astype(case.lane)
    execute(case, "paint", len(at), di.Out(case.image(pixels)), at, colors)
    got, expected = pixels.reshape(len(at), -1).astype("f8"), case.written(colors).astype("f8")
    # A device may round to a normalized integer within 0.6 of a step, and to a half toward zero.
    rtol, atol = (
        (1e-3 * (case.channel_type == "HALF_FLOAT"), 1 * case.stored.normalized)
        if execute.is_device
        else (0, 0)
    )
    np.testing.assert_allclose(got, expected, rtol, atol)
