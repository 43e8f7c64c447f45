"""The device that a host sees: a profile, with a figure for each limit that the profile leaves open."""

from dataclasses import replace

from dualimpl.launch import Limits
from dualimpl.profiles import FAMILIES, SIMULATOR, DeviceProfile


class SimulatedDevice:
    """The figures are those of a common graphics card, so that what fits here is likely to fit there."""

    def __init__(self, profile: DeviceProfile, limits: Limits) -> None:
        if profile.name == SIMULATOR.name:
            # A host that sees a vendor's extension assumes its hardware too, such as its sub-group size.
            standard = tuple(name for name in profile.extensions if name.startswith(("cl_khr_", "cl_ext_")))
            profile = replace(profile, name="dualimpl simulator", extensions=standard)
        self.limits, self.version = limits, profile.version or 300
        # A limit that the user has set is the device's too.
        group = 1024 if limits.work_group_size == Limits().work_group_size else limits.work_group_size
        local = 1 << 16 if limits.local_bytes == Limits().local_bytes else limits.local_bytes
        self.work_group_size = min(profile.work_group_size or group, limits.work_group_size)
        self.work_item_sizes = profile.work_item_sizes or (self.work_group_size,) * 3
        self.local_bytes = min(profile.local_bytes or local, limits.local_bytes)
        self.constant_bytes = profile.constant_bytes or 1 << 20
        self.largest_buffer = profile.largest_buffer or 1 << 31
        self.global_bytes = 4 * self.largest_buffer
        self.image_2d_size = profile.image_2d_size or (16384, 16384)
        self.image_3d_size = profile.image_3d_size or (2048, 2048, 2048)
        self.image_array_size = profile.image_array_size or 2048
        self.image_buffer_pixels = profile.image_buffer_pixels or 1 << 27
        # A real device also lists extensions that add calls or queries, which this platform does not have.
        known = {name for one in (SIMULATOR, *FAMILIES.values()) for name in one.extensions + one.features}
        self.extensions = [name for name in profile.extensions if name in known]
        self.features = [name for name in profile.features if name in known]
        self.has_sub_groups = not {
            "cl_khr_subgroups",
            "cl_intel_subgroups",
            "__opencl_c_subgroups",
        }.isdisjoint(profile.extensions + profile.features)
        self.profile = replace(profile, version=self.version)
        self.bounded_profile = replace(
            self.profile, local_bytes=self.local_bytes, constant_bytes=self.constant_bytes
        )
