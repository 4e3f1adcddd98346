"""A real orthonormal basis for any grid: sines and cosines along an axis that wraps, and else cosines.

A field's modes form one vector, sorted by wavenumber. So a band of scales is a slice of it, and the same
field on a coarser grid is its beginning.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

Pair = tuple[int, int]
Wraps = tuple[bool, bool]


def full_precision(beside: Tensor) -> torch.autocast:
    """A context in which products on this tensor's device keep float32."""
    return torch.autocast(beside.device.type, enabled=False)


class Basis:
    """Wavenumbers are in cycles a cell of the `finest` grid, which covers the same area."""

    def __init__(self, shape: Pair, wraps: Wraps, finest: Pair, device: torch.device) -> None:
        self.shape, self.wraps, self.size = shape, wraps, shape[0] * shape[1]
        self._axes = tuple(axis for axis in (-2, -1) if wraps[axis])
        numbers = [np.arange(side) for side in shape]
        if all(wraps):
            numbers[0] = np.fft.ifftshift(numbers[0] - shape[0] // 2)
        if self._axes:
            numbers[self._axes[-1]] = np.arange(shape[self._axes[-1]] // 2 + 1)
        waves = [numbers[axis] / finest[axis] / (1 if wraps[axis] else 2) for axis in (0, 1)]
        self._raw_shape = (len(waves[0]), len(waves[1]), 2 if self._axes else 1)
        along_y, along_x, part = (
            one.ravel() for one in np.meshgrid(*waves, range(self._raw_shape[2]), indexing="ij")
        )
        twin, scale = self._conjugates()
        own = np.flatnonzero((twin == np.arange(len(twin))) & (scale != 0))
        wavenumber = np.hypot(along_y, along_x)
        order = own[np.lexsort([one[own] for one in (part, along_x, along_y, wavenumber)])]
        place = np.zeros(len(twin), np.int64)
        place[order] = np.arange(self.size)

        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        self.wavenumber, self.along_y, self.along_x = (
            tensor(one[order]) for one in (wavenumber, along_y, along_x)
        )
        self._order, self._source = (torch.tensor(one, device=device) for one in (order, place[twin]))
        self._gain, self._scale = tensor(1 / scale[order]), tensor(scale)
        self._slopes = [
            tensor(2 * math.pi * one * (2 * abs(number) != side))
            for one, number, side in zip(waves, numbers, shape, strict=True)
        ]
        self._cosines = [
            None if wraps[axis] else tensor(_cosines(shape[axis], finest[axis])) for axis in (0, 1)
        ]

    def _conjugates(self) -> tuple[np.ndarray, np.ndarray]:
        """For each number of a real transform, the one that it repeats, and its size in a unit mode."""
        twin = np.arange(math.prod(self._raw_shape)).reshape(self._raw_shape)
        scale = np.full(self._raw_shape, math.sqrt(0.5) if self._axes else 1.0)
        height, width = self.shape

        def real_ones(side: int) -> list[int]:
            return [0] if side % 2 else [0, side // 2]

        if all(self.wraps):
            rows = np.arange(height // 2 + 1, height)
            for column in real_ones(width):
                twin[rows, column] = twin[height - rows, column]
                scale[rows, column, 1] *= -1
                scale[real_ones(height), column] = 1, 0
        elif self.wraps[1]:
            scale[:, real_ones(width)] = 1, 0
        elif self.wraps[0]:
            scale[real_ones(height)] = 1, 0
        return twin.ravel(), scale.ravel()

    def to_modes(self, fields: Tensor) -> Tensor:
        """From (..., y, x) to (..., mode)."""
        return _Orthogonal.apply(fields, self._analyse, self._synthesise)

    def to_cells(self, modes: Tensor) -> Tensor:
        """The inverse of `to_modes`."""
        return _Orthogonal.apply(modes, self._synthesise, self._analyse)

    def derivatives(self, modes: Tensor, *orders: Pair) -> list[Tensor]:
        """The field, differentiated (along y, along x) times, for each pair of orders up to 2."""
        raw = self._unpack(modes)
        return [self._from_raw(raw, order) for order in orders]

    def _analyse(self, fields: Tensor) -> Tensor:
        rows, columns = self._cosines
        fields = fields if columns is None else fields @ columns[0].T.to(fields.dtype)
        fields = fields if rows is None else rows[0].to(fields.dtype) @ fields
        raw = (
            torch.view_as_real(torch.fft.rfftn(fields, dim=self._axes, norm="ortho"))
            if self._axes
            else fields[..., None]
        )
        return _gather(raw.flatten(-3), self._order).mul_(self._gain)

    def _synthesise(self, modes: Tensor) -> Tensor:
        return self._from_raw(self._unpack(modes), (0, 0))

    def _unpack(self, modes: Tensor) -> Tensor:
        raw = (_gather(modes, self._source) * self._scale).unflatten(-1, self._raw_shape)
        return torch.view_as_complex(raw) if self._axes else raw[..., 0]

    def _from_raw(self, raw: Tensor, orders: Pair) -> Tensor:
        for axis in self._axes:
            if orders[axis]:
                raw = raw * (1j * self._slopes[axis].view(-1, *[1] * (-1 - axis))) ** orders[axis]
        if self._axes:
            raw = torch.fft.irfftn(raw, [self.shape[axis] for axis in self._axes], self._axes, norm="ortho")
        rows, columns = self._cosines
        raw = raw if columns is None else raw @ columns[orders[1]].to(raw.dtype)
        return raw if rows is None else rows[orders[0]].T.to(raw.dtype) @ raw


def _gather(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(-1, index.expand(*values.shape[:-1], -1))


def _cosines(side: int, finest: int) -> np.ndarray:
    """The orthonormal DCT-II and its first two derivatives, as (order, mode, cell)."""
    numbers = np.arange(side)[:, None]
    phase, slope = np.pi / side * numbers * (np.arange(side) + 0.5), np.pi * numbers / finest
    norm = np.sqrt(np.where(numbers == 0, 1, 2) / side)
    return norm * np.stack([np.cos(phase), -slope * np.sin(phase), -(slope**2) * np.cos(phase)])


class _Orthogonal(torch.autograd.Function):
    """A map whose adjoint is its inverse. Saying so is several times faster than differentiating a gather."""

    @staticmethod
    def forward(state: Any, values: Tensor, there: Any, back: Any) -> Tensor:
        state.back = back
        with full_precision(values):
            return there(values)

    @staticmethod
    def backward(state: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return state.back(gradient), None, None
