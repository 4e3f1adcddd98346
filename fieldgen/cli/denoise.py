"""`fieldgen denoise`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter


def denoise(
    files: list[str],
    /,
    *,
    out: Path,
    variable: list[str] | None = None,
    level: float | None = None,
    box: Annotated[tuple[float, float, float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    axes: str | None = None,
    noise: list[float] | None = None,
    bandwidth: float | None = None,
    layers: int | None = None,
    step: float = 0.25,
    attention: Literal["rbf", "dot-product"] = "rbf",
    own_key: bool = False,
    overwrite: bool = False,
) -> None:
    """Clean a set of noisy fields by letting each attend to the others. No clean data is needed.

    Parameters
    ----------
    files
        From 3 to 4096 fields with white noise: any files that `fieldgen info` reads.
    out
        The file to write: .nc, .zarr or .npy.
    variable
        The variable to read, where there are several. Repeat it for several channels.
    level
        The level to read, where there are several.
    box
        Cut the fields to NORTH WEST SOUTH EAST.
    axes
        The stored axes in order, such as time,x,y, where the file does not name them.
    noise
        The noise's standard deviation. Repeat it for each channel. By default it is measured.
    bandwidth
        The kernel's width, in units of the noise. By default the one with the least estimated error.
    layers
        Steps of the flow. By default the number, up to 8, with the least estimated error.
    step
        How far a layer moves each field towards its neighbours' mean, from 0 to 1.
    attention
        Compare fields by their distance, or by their dot product.
    own_key
        Let each field attend to itself too.
    overwrite
        Replace an existing output.
    """
    from fieldgen import __version__, models
    from fieldgen.core.outputs import Output
    from fieldgen.datasets import open_fields
    from fieldgen.fields import describe
    from fieldgen.io.paths import expand
    from fieldgen.io.writing import check_format, write_fields

    check_format(out)
    opened = open_fields(files, variable=variable, level=level, box=box, axes=axes)
    fields, about = describe(opened, periodic=False)  # Whole fields are compared, whatever their edges.
    with Output(out, "file", overwrite, expand(files)).writing() as partial:
        result = models.denoise(
            fields,
            noise=noise,
            bandwidth=bandwidth,
            layers=layers,
            step=step,
            attention=attention,
            own_key=own_key,
        )
        levels = ", ".join(f"{deviation:.3g}" for deviation in result.noise)
        used = f"noise {levels}, bandwidth {result.bandwidth:.3g}, {result.layers} layers"
        cleaned = fields.copy(data=result.fields).rename(fields.name or "fields").drop_encoding()
        cleaned.attrs["comment"] = f"Denoised by fieldgen {__version__}: {used}."
        write_fields(cleaned, partial, about.file_axes, out.suffix)
    print(f"Wrote {len(cleaned)} fields to {out} ({used})")
    if not result.layers:
        print("They are unchanged: no field is near enough to another to clean it. More fields may help.")
