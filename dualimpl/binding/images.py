"""Matching a user's Image to an image parameter."""

from typing import Any

from numpy.typing import NDArray

from dualimpl.binding.values import describe
from dualimpl.images import CHANNEL_TYPES, FORMATS, KINDS, ORDERS, Image, ImageFormat
from dualimpl.launch import Parameter

_USUAL_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}


def format_of(parameter: Parameter, image: Image, pixels: NDArray[Any]) -> ImageFormat:
    """The format of `pixels`, which is the image's array. With one channel it needs no axis for them."""
    name, kind = describe(parameter), parameter.image_kind
    if kind not in KINDS:
        raise TypeError(f"{name}: an image must be one of {', '.join(KINDS)}")
    axes = KINDS[kind]
    channels = pixels.shape[-1] if pixels.ndim == len(axes) + 1 else 1
    if pixels.ndim - len(axes) not in (0, 1) or channels not in _USUAL_ORDERS or not pixels.size:
        raise ValueError(
            f"{name} needs an array of shape ({', '.join(axes)}, channels) that is not empty and has "
            f"1, 2 or 4 channels, not {pixels.shape}"
        )
    order = image.order or ("DEPTH" if "depth" in kind else _USUAL_ORDERS[channels])
    if (
        order not in ORDERS
        or len(ORDERS[order].channels) != channels
        or (order == "DEPTH") != ("depth" in kind)
    ):
        orders = ", ".join(ORDERS)
        raise ValueError(f"{name} cannot have the order {order} with {channels} channels; there are {orders}")
    normalized = bool(image.normalized) and pixels.dtype.kind != "f"
    names = (
        key
        for key, known in CHANNEL_TYPES.items()
        if (known.dtype, known.normalized) == (pixels.dtype, normalized)
    )
    if (channel_type := next(names, "")) == "" or (order, channel_type) not in FORMATS:
        allowed = [CHANNEL_TYPES[key] for own, key in FORMATS if own == order]
        choices = ", ".join(f"{'normalized ' * known.normalized}{known.dtype}" for known in allowed)
        raise TypeError(
            f"{name} cannot hold {'normalized ' * normalized}{pixels.dtype}; {order} takes {choices}"
        )
    _check_layout(name, pixels, len(axes))
    return ImageFormat(kind, order, channel_type)


def _check_layout(name: str, pixels: NDArray[Any], rank: int) -> None:
    """Rows and slices may have gaps after them, as in an image that is made from a buffer."""
    row = pixels[(0,) * (rank - 1)]
    covered, is_sound = row.nbytes, row.flags.c_contiguous
    for axis in reversed(range(rank - 1)):
        if pixels.shape[axis] > 1:
            is_sound &= pixels.strides[axis] >= covered
            covered += (pixels.shape[axis] - 1) * pixels.strides[axis]
    if not is_sound:
        raise ValueError(
            f"{name} needs its pixels side by side and its rows in order: use np.ascontiguousarray"
        )
