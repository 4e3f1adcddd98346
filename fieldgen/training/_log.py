"""The training log: a line of JSON for each record, and TensorBoard if it is asked for."""

import json
from collections.abc import Mapping

import torch
from torch import Tensor

from fieldgen._errors import FieldgenError
from fieldgen.diffusion import multistep
from fieldgen.models import ScoreOperator
from fieldgen.training._run import RunFolder, write_whole


class Log:
    """Starts at `step`. Records past it, which a kill left with no checkpoint, are dropped."""

    def __init__(self, folder: RunFolder, step: int, tensorboard: bool) -> None:
        self._path = folder.log
        lines = self._path.read_text().splitlines(keepends=True) if self._path.exists() and step else []
        kept = [line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step]
        write_whole(self._path, "".join(kept).encode())
        self._board = None
        if tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise FieldgenError("TensorBoard is not installed. Run `pip install tensorboard`.") from None
            self._board = SummaryWriter(str(folder.path / "tensorboard"), purge_step=step + 1)

    def record(self, step: int, values: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"step": step, **values}), file=file)
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(name, value, step)

    @torch.no_grad()
    def picture(self, step: int, model: ScoreOperator, context: Tensor) -> None:
        """Show fields of one context, (1, field, channel, y, x), above as many samples."""
        if not self._board:
            return
        shown, reading = context[:, :8], model.read(context)
        noise = torch.randn(shown.shape, generator=torch.Generator().manual_seed(0)).to(context.device)
        samples = reading.frame.decode(multistep(model.denoiser(reading), lambda: noise))
        rows = torch.cat([shown, samples])[:, :, 0].flip(2).nan_to_num(float(shown.nanmean()))
        picture = rows.transpose(1, 2).flatten(2).flatten(0, 1)
        picture = (picture - rows[0].min()) / (rows[0].max() - rows[0].min())
        self._board.add_image("context and samples", picture.clamp(0, 1), step, dataformats="HW")

    def close(self) -> None:
        if self._board:
            self._board.close()
