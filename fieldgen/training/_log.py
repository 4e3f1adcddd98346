"""The training log: a line of JSON for each record, and TensorBoard if it is asked for."""

import json
from collections.abc import Mapping

import torch

from fieldgen.datasets import Episode
from fieldgen.models import ScoreOperator
from fieldgen.models.run_folder import RunFolder, write_whole


def _is_record(line: bytes, last_step: int) -> bool:
    try:
        return json.loads(line)["step"] <= last_step
    except (ValueError, KeyError, TypeError):
        return False


class Log:
    """Starts at `step`. Records past it, which have no checkpoint, and damaged ones are dropped."""

    def __init__(self, folder: RunFolder, step: int, tensorboard: bool) -> None:
        self._path = folder.log
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        write_whole(self._path, b"".join(line + b"\n" for line in lines if _is_record(line, step)))
        self._board = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            self._board = SummaryWriter(str(folder.tensorboard), purge_step=step + 1)

    def record(self, step: int, values: Mapping[str, float]) -> None:
        with self._path.open("a") as file:
            print(json.dumps({"step": step, **values}), file=file)
        if self._board:
            for name, value in values.items():
                self._board.add_scalar(name, value, step)

    @torch.no_grad()
    def picture(self, step: int, model: ScoreOperator, episode: Episode) -> None:
        """Show fields of one context above as many samples."""
        if not self._board:
            return
        model, context = model.serving_episode(episode), episode.context[:1]
        shown, reading = context[:, :8], model.read(context)
        noise = torch.randn(shown.shape, generator=torch.Generator().manual_seed(0)).to(context.device)
        samples = reading.frame.decode(model.sampler(reading, "multistep", None)(lambda: noise))
        rows = torch.cat([shown, samples])[:, :, 0].flip(2).nan_to_num(float(shown.nanmean()))
        picture = rows.transpose(1, 2).flatten(2).flatten(0, 1)
        picture = (picture - rows[0].min()) / (rows[0].max() - rows[0].min())
        self._board.add_image("context and samples", picture.clamp(0, 1), step, dataformats="HW")

    def close(self) -> None:
        if self._board:
            self._board.close()
