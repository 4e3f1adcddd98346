"""How classifier_1.json was made. It runs on the code of commit 2ce1008, and refuses to replace the file."""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file
from test_frozen_classifier import FROZEN, PICTURES, write_weights

from fieldgen.datasets import build_quickdraw, open_family
from fieldgen.reporting import load_classifier

with tempfile.TemporaryDirectory() as folder:
    (source := Path(folder, "drawings")).mkdir()
    for seed, name in enumerate(["cat", "zebra"]):
        np.save(source / name, np.random.default_rng(seed).integers(256, size=(24, 784), dtype=np.uint8))
    path = build_quickdraw(source, Path(folder, "family.zarr"), classes=["cat", "zebra"], size=8, images=10)
    family, file = open_family(path), Path(f"{path}.classifier.safetensors")
    load_classifier(path, steps=2)
    with safe_open(file, "np") as opened:
        frozen = {"metadata": opened.metadata(), "tasks": list(family)}
    frozen["attrs"] = {
        name: family.attrs[name] for name in ("kind", "value_range", "specification", "created")
    }
    frozen["tensors"] = {name: [each.shape, each.dtype.name] for name, each in load_file(file).items()}
    write_weights(frozen, file)
    frozen["features"] = load_classifier(path).features(PICTURES)[:, ::32].tolist()
with FROZEN.open("x") as out:
    json.dump(frozen, out)
