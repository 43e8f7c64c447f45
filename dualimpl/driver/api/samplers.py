"""Samplers."""

from dualimpl.driver.api.contexts import property_values
from dualimpl.driver.api.registry import Query, Uint, counted, creates, query, uints, words
from dualimpl.driver.constants import Status
from dualimpl.driver.host import Host
from dualimpl.driver.objects import Context, Object, require

ADDRESSING = dict(enumerate(["none", "clamp_to_edge", "clamp", "repeat", "mirrored_repeat"], 0x1130))
FILTERS = dict(enumerate(["nearest", "linear"], 0x1140))

_DEFAULTS = {0x1152: 1, 0x1153: 0x1132, 0x1154: 0x1140}  # normalized, clamp, nearest


class SamplerObject(Object):
    noun, invalid = "sampler", Status.INVALID_SAMPLER

    def __init__(self, host: Host, context: Context, normalized: int, addressing: int, filter_: int) -> None:
        require(host.process.device.profile.has_images, Status.INVALID_OPERATION, "this device has no images")
        is_valid = normalized in (0, 1) and addressing in ADDRESSING and filter_ in FILTERS
        require(is_valid, Status.INVALID_VALUE, "it has no such coordinates, addressing mode or filter")
        super().__init__(host, context)
        self.context, self.normalized, self.addressing, self.filter = context, normalized, addressing, filter_
        self.properties: tuple[int, ...] = ()


counted(SamplerObject, "Sampler")


@creates
def clCreateSampler(
    host: Host, context: Context, normalized: Uint, addressing: Uint, filter_: Uint
) -> SamplerObject:
    return SamplerObject(host, context, normalized, addressing, filter_)


@creates
def clCreateSamplerWithProperties(host: Host, context: Context, pointer: int) -> SamplerObject:
    properties = host.read_properties(pointer)
    values = _DEFAULTS | property_values(properties, _DEFAULTS, Status.INVALID_VALUE)
    sampler = SamplerObject(host, context, *values.values())
    sampler.properties = properties
    return sampler


@query
def clGetSamplerInfo(host: Host, sampler: SamplerObject, name: Query) -> bytes | None:
    return {
        "SAMPLER_REFERENCE_COUNT": uints(sampler.references),
        "SAMPLER_CONTEXT": words(sampler.context.handle),
        "SAMPLER_NORMALIZED_COORDS": uints(sampler.normalized),
        "SAMPLER_ADDRESSING_MODE": uints(sampler.addressing),
        "SAMPLER_FILTER_MODE": uints(sampler.filter),
        "SAMPLER_PROPERTIES": words(*sampler.properties),
    }.get(name)
