"""An FID classifier that a release kept beside its family is used as it is, and gives the same features.

classifier_1.json holds its metadata as it was written. The weights are a pattern, so none are kept.
"""

import json
import zlib
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from safetensors.numpy import save_file

from fieldgen.datasets.store.writer import write_family
from fieldgen.reporting import load_classifier

FROZEN = Path(__file__).with_name("classifier_1.json")


def pattern(name, shape):
    """Numbers from −0.5 to 0.5 that look random, and are the same on every machine."""
    places = np.arange(1, 1009)
    return np.resize((places**2 * 7919 + places * zlib.crc32(name.encode())) % 1009 / 1009 - 0.5, shape)


PICTURES = 255 * (0.5 + pattern("pictures", (4, 8, 8)))


def write_weights(frozen, file):
    def tensor(name, shape, dtype):
        values = 3 * pattern(name, shape) / np.sqrt(np.prod(shape[1:]))
        return np.asarray(1 + np.abs(values) if name.endswith("running_var") else values, dtype)

    save_file(
        {name: tensor(name, *kind) for name, kind in frozen["tensors"].items()}, file, frozen["metadata"]
    )


def test_a_kept_classifier_gives_the_features_that_it_gave(tmp_path):
    frozen, path = json.loads(FROZEN.read_text()), tmp_path / "family.zarr"
    fields = xr.DataArray(PICTURES, {"is_reference": ("sample", np.arange(4) > 1)}, ("sample", "y", "x"))
    with write_family(path, tasks=frozen["tasks"], specification={}, periodic=False) as writer:
        for name in frozen["tasks"]:
            writer.write(name, "train", fields, {})
    zarr.open_group(path, use_consolidated=False).attrs.update(frozen["attrs"])
    write_weights(frozen, tmp_path / "family.zarr.classifier.safetensors")

    classifier, result = load_classifier(path), json.loads(frozen["metadata"]["result"])
    assert (classifier.steps, classifier.accuracy) == (2, result["accuracy"])
    np.testing.assert_allclose(
        classifier.features(PICTURES)[:, ::32], frozen["features"], atol=1e-4, rtol=1e-4
    )
    assert np.ptp(frozen["features"], axis=0).max() > 0.005
