"""The verdict and the report for any arrays, with no run and no family."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.outputs import PathLike, new_output
from fieldgen.evaluation import Comparison, compare
from fieldgen.evaluation.inputs import Fields
from fieldgen.reporting._checks import Check
from fieldgen.reporting._controls import surrogate_of, texture_change
from fieldgen.reporting._page import Exhibit, write_report
from fieldgen.reporting._table import judged_generators, rows_of, summarise
from fieldgen.reporting._verdict import all_checks, summary


@dataclass(frozen=True, repr=False)
class Judgement:
    """What `judge` found. It prints as the verdict. `table` holds the rows of scores.csv."""

    comparison: Comparison
    table: pd.DataFrame

    @cached_property
    def checks(self) -> dict[str, list[Check]]:
        """The first generator's checks, by channel. A lone channel is called ""."""
        return next(iter(all_checks(self.table).values()))

    def save(
        self,
        out: PathLike,
        *,
        title: str = "",
        notes: Sequence[str] = (),
        facts: Mapping[str, Any] | None = None,
        inputs: Iterable[PathLike | None] = (),
        overwrite: bool = False,
    ) -> None:
        """Write report.html, scores.csv and overview.png into the folder `out`.

        The page shows the `title`, any more `notes` under the verdict, and `facts` at its foot. The files
        named as `inputs` are never replaced.
        """
        attrs = self.comparison.scores.attrs
        counts = [f"{attrs['generated_fields']} samples", f"{attrs['reference_fields']} true fields"]
        counts += [f"a context of {attrs['context_fields']}"] if "context_fields" in attrs else []
        with new_output(out, overwrite, "report", inputs) as folder:
            write_report(
                folder,
                self.table,
                [Exhibit("", self.comparison)],
                title=title or attrs["quantity"],
                outline=" · ".join(counts),
                notes=[*notes, *self.comparison.notes],
                facts={**(facts or {}), **{name: value for name, value in attrs.items() if value != ""}},
            )

    def __repr__(self) -> str:
        return summary(self.table)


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
        names = dict(zip(change["channel"].unique(), rows["channel"].unique(), strict=True))
        rows = pd.concat([rows, change.assign(channel=change["channel"].map(names))], ignore_index=True)
    table = summarise(rows.assign(split="", task=""))
    return Judgement(comparison, table[table["scope"] == "split"].reset_index(drop=True))


def _check_floor(comparison: Comparison) -> None:
    """Larger sets score lower, so a perfect generator would fail beside a floor of more fields."""
    attrs = comparison.scores.attrs
    if attrs.get("floor_fields", 0) > attrs["generated_fields"]:
        raise FieldgenError(
            f"The floor has {attrs['floor_fields']} fields, for {attrs['generated_fields']} samples, "
            "so even true samples would score above it. Give a floor of at most as many."
        )
