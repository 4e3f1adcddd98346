"""Ways to read a context."""

from collections.abc import Callable

from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.readers._encoders import MapReader, SetReader
from fieldgen.models.readers._fields import FieldReader
from fieldgen.models.readers._kernel_mean import KernelMeanReader
from fieldgen.models.readers._patches import PatchReader

READERS: dict[str, Callable[[Dimensions], Reader]] = {
    "fields": FieldReader,
    "patches": PatchReader,
    "maps": MapReader,
    "set": SetReader,
    "kernel-mean": KernelMeanReader,
}
