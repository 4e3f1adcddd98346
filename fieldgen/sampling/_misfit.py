"""Warn when a model that takes any context does not serve this one.

The first samples are compared with the context, in statistics that nothing in the sampler forces to agree.
This catches gross failure only. `fieldgen score` is the judge.
"""

import warnings

import numpy as np

_SIDES = (16, 1024)
_VALUES_WATCHED, _FEWEST_WATCHED, _MOST_FIELDS = 2**14, 4, 32
_STANDARD_ERRORS, _LEAST_FACTOR = 4.0, 1.5
_MEANINGS = ("values", "steps from cell to cell along y", "steps from cell to cell along x")


class Misfit:
    """Fields have axes (field, channel, y, x). It warns at most once."""

    def __init__(self, context: np.ndarray, tuned: bool) -> None:
        self._remedy = (
            "Give more fields, or train on fields like these with `fieldgen train --from shipped`."
            if tuned
            else "Try --tune 300 (in Python, tune=300), and check the samples with `fieldgen score`."
        )
        self._context = _peakedness(context)
        self._seen: list[np.ndarray] = []
        self._wanted = max(_FEWEST_WATCHED, min(_MOST_FIELDS, _VALUES_WATCHED // context[0, 0].size))
        if min(context.shape[2:]) < _SIDES[0] or max(context.shape[2:]) > _SIDES[1]:
            self._warn(
                "its grid is {}×{}, and the model is made for sides of {} to {}".format(
                    *context.shape[2:], *_SIDES
                )
            )

    def watch(self, samples: np.ndarray) -> None:
        """Look at samples as they are drawn, until there are enough to judge."""
        if len(self._seen) >= self._wanted:
            return
        self._seen += list(_peakedness(samples))
        if len(self._seen) < self._wanted:
            return
        sets = self._context, np.array(self._seen)
        gap = sets[0].mean(0) - sets[1].mean(0)
        error = np.sqrt(sum(one.var(0, ddof=1) / len(one) for one in sets))
        excess = np.abs(gap) - np.maximum(_STANDARD_ERRORS * error, np.log(_LEAST_FACTOR))
        if excess.max() > 0:
            kind, channel = np.unravel_index(excess.argmax(), excess.shape)
            where = f" in channel {channel}" if gap.shape[1] > 1 else ""
            self._warn(
                f"its {_MEANINGS[kind]}{where} are {np.exp(abs(gap[kind, channel])):.1f} times "
                f"{'more' if gap[kind, channel] > 0 else 'less'} intermittent than the samples'"
            )

    def _warn(self, reason: str) -> None:
        self._wanted = 0
        warnings.warn(f"The model does not serve this context well: {reason}. {self._remedy}", stacklevel=2)


def _peakedness(fields: np.ndarray) -> np.ndarray:
    """The log of mean square over squared mean size, as (field, meaning, channel). It is 0 for no change."""
    fields, ratios = np.ma.masked_invalid(fields.astype(float)), []
    for part in (
        fields - fields.mean((2, 3), keepdims=True),
        np.diff(fields, axis=2),
        np.diff(fields, axis=3),
    ):
        ratios.append(np.ma.log((part**2).mean((2, 3)) / np.abs(part).mean((2, 3)) ** 2).filled(0))
    return np.stack(ratios, 1)
