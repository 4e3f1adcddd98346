"""How version_2.json was made. It runs on the code of commit 2ce1008, and refuses to replace the file."""

import json
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from fieldgen.runs.folder import RunFolder
from safetensors.numpy import load_file
from test_frozen import pattern, readout_maps, readout_samples, readout_velocity, thaw_run

from fieldgen.datasets.store.writer import write_family
from fieldgen.training import train


def fields(name, units, *shape):
    index = np.arange(6)
    coords = {"is_reference": ("sample", index >= 4), "block": ("sample", index // 2)}
    coords |= {"y": 40 + np.arange(shape[-2]) / 2, "x": np.arange(shape[-1]) / 2}
    axes = ("sample", *("channel", "y", "x")[-len(shape) :])
    return xr.DataArray(pattern(name, (6, *shape)), coords, axes, name, {"units": units})


def freeze_family(store):
    options = {"specification": {"seed": 0}, "periodic": True, "symmetries": ("shift_x", "flip_y")}
    days = np.arange("2001-02-27", "2001-03-05", dtype="M8[D]").astype("M8[ns]")
    wind = fields("wind", "m s-1", 2, 8, 10).assign_coords(channel=["u", "v"], time=("sample", days))
    with write_family(store, tasks=["flow", "wind/north", "large"], **options) as writer:
        writer.write("flow", "train", fields("vorticity", "1", 8, 10), {}, mirror=["pseudoscalar"])
        writer.write("wind/north", "test", wind, {"height": 10}, False, ["flip_x"], ["x", "y"])
        writer.write("large", "ood_far", fields("dye", "kg", 128, 128), {})
    metadata = sorted(file for file in store.rglob(".*") if file.is_file())
    arrays = [file.parent for file in metadata if file.name == ".zarray" and file.parent.name != "fields"]
    return {
        "family": {file.relative_to(store).as_posix(): file.read_text() for file in metadata},
        "coordinates": {one.relative_to(store).as_posix(): zarr.load(one).tolist() for one in arrays},
    }


def freeze_readout(store, work):
    settings = {"widths": [8, 16], "depths": [2, 1], "embedding": 8, "maps": 6, "ordering": 0.5}
    run = train(store, work / "run", model="readout", steps=1, settings=settings)
    weights = load_file(run / "weights.safetensors")
    frozen = {
        "run.json": json.loads((run / "run.json").read_text()),
        "tensors": {name: [one.shape, one.dtype.name] for name, one in weights.items()},
    }
    thaw_run(frozen, work / "thawed")
    model = RunFolder(work / "thawed").load()[0]
    return frozen | {
        "velocity": readout_velocity(model)[0, 0, :, 2].tolist(),
        "maps": readout_maps(model.denoise.network),
        "samples": readout_samples(work / "thawed"),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "family.zarr"
        frozen = freeze_family(store) | {"runs": {"readout": freeze_readout(store, Path(folder))}}
    with Path(__file__).with_name("version_2.json").open("x") as file:
        json.dump(frozen, file)
