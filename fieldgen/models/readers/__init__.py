"""Ways to read a context."""

from collections.abc import Callable

from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.readers._fields import FieldReader

READERS: dict[str, Callable[[Dimensions], Reader]] = {"fields": FieldReader}
