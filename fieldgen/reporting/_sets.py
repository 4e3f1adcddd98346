"""Judge any arrays, with no run and no family."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.evaluation import Comparison, compare
from fieldgen.evaluation.inputs import Fields
from fieldgen.reporting._controls import surrogate_of, texture_change
from fieldgen.reporting._judgement import Judgement
from fieldgen.reporting._table import as_one_set, judged_generators, rows_of


def judge(
    generated: Fields | Mapping[str, Fields],
    reference: Fields,
    context: Fields | None = None,
    *,
    generate: Callable[[Any], Fields] | None = None,
    resamples: int = 50,
    seed: int = 0,
    **options: Any,
) -> Judgement:
    """Check the values, spectrum, structure, links, copies and variety of samples against true fields.

    Parameters
    ----------
    generated, reference, context, resamples, seed, options
        As for `fieldgen.evaluation.compare`. The reference must be fields that the generator never saw.
    generate
        A function that draws samples from a context. It is called once, on a surrogate of the context, for
        the check "Uses the context". The context must then have axes (sample, [channel,] y, x).
    """
    if not resamples:
        raise FieldgenError("A verdict needs the sampling error of each score. Give 20 resamples or more.")
    if generate is not None and context is None:
        raise FieldgenError("`generate` is called on a surrogate of the context. Give the context too.")
    comparison = compare(generated, reference, context, resamples=resamples, seed=seed, **options)
    _check_floor(comparison)
    rows = rows_of(comparison)
    if generate is not None and context is not None:
        first, periodic = (
            judged_generators(rows)[0],
            not comparison.scores.attrs["grid"].endswith("not periodic"),
        )
        is_named = isinstance(generated, Mapping) and not isinstance(generated, xr.Dataset)
        samples = generated[first] if is_named else generated  # type: ignore[index, call-overload]
        drawn = generate(surrogate_of(context, periodic, seed))
        change = texture_change(drawn, samples, first, periodic, resamples, seed)  # type: ignore[arg-type]
        channels = dict(zip(change["channel"].unique(), rows["channel"].unique(), strict=True))
        rows = pd.concat([rows, change.assign(channel=change["channel"].map(channels))], ignore_index=True)
    attrs = comparison.scores.attrs
    counts = [f"{attrs['generated_fields']} samples", f"{attrs['reference_fields']} true fields"]
    counts += [f"a context of {attrs['context_fields']}"] if "context_fields" in attrs else []
    labels = [name for name in map(str, rows["channel"].unique()) if name and not name.isdecimal()]
    named = abridged(labels) if attrs["quantity"] in ("value", "fields") else attrs["quantity"]
    return Judgement(
        as_one_set(rows),
        title=named or f"Fields of {attrs['grid'].partition(',')[0]}",
        outline=" · ".join(counts),
        notes=comparison.notes,
        facts={name: value for name, value in attrs.items() if value != ""},
        comparisons={"": comparison},
    )


def _check_floor(comparison: Comparison) -> None:
    """Larger sets score lower, so a perfect generator would fail beside a floor of more fields."""
    attrs = comparison.scores.attrs
    if attrs.get("floor_fields", 0) > attrs["generated_fields"]:
        raise FieldgenError(
            f"The floor has {attrs['floor_fields']} fields, for {attrs['generated_fields']} samples, "
            "so even true samples would score above it. Give a floor of at most as many."
        )
