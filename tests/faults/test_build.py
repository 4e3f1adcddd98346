"""A build that is killed, runs out of disk, is damaged or meets another ends whole, or is refused."""

import hashlib
import json
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from PIL import Image

from fieldgen import FieldgenError
from fieldgen.core.outputs import sole_writer
from fieldgen.datasets import open_family

SWEEP = "--viscosities 0.02 test=0.05 --resolution 16 --pool 4 --reference 2 --workers 1"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """Two classes of drawings and two dishes, served on loopback."""
    root, noise = tmp_path_factory.mktemp("mirror"), np.random.default_rng(0)
    names = ["pizza", "ramen"]
    for folder in ("numpy_bitmap", "food-101/meta", *(f"food-101/images/{name}" for name in names)):
        (root / folder).mkdir(parents=True)
    (root / "categories.txt").write_text("\n".join(names))
    for name in names:
        pictures = noise.integers(256, size=(8, 28, 28), dtype=np.uint8)
        np.save(root / "numpy_bitmap" / name, pictures.reshape(8, -1))
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(root / f"food-101/images/{name}/{number}.jpg")
    for split, numbers in {"train": range(2, 8), "test": range(2)}.items():
        listing = {name: [f"{name}/{number}" for number in numbers] for name in names}
        (root / f"food-101/meta/{split}.json").write_text(json.dumps(listing))
    with tarfile.open(root / "food.tar.gz", "w:gz") as archive:
        archive.add(root / "food-101", "food-101")
    (root / "food.toml").write_text(f'md5 = "{hashlib.md5((root / "food.tar.gz").read_bytes()).hexdigest()}"')
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", root
        server.shutdown()


def use_cache(patch, folder):
    patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    patch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def out(tmp_path, monkeypatch):
    use_cache(monkeypatch, tmp_path)
    return tmp_path / "out" / "family.zarr"


@pytest.fixture(scope="module", params=["navier_stokes", "quickdraw", "food101"])
def build(request, mirror, command, tmp_path_factory):
    """A command up to `--out`, with the family and the number of changes of an unbroken run."""
    (url, root), folder = mirror, tmp_path_factory.mktemp("unbroken")
    words = {
        "navier_stokes": ["navier_stokes", *SWEEP.split()],
        "quickdraw": ["quickdraw", url],
        "food101": ["food101", f"{url}/food.tar.gz", "--size", 16, "--spec", root / "food.toml"],
    }
    arguments = ["build", *words[request.param], "--out"]
    with pytest.MonkeyPatch.context() as patch:
        use_cache(patch, folder)
        outcome = command(*arguments, folder / "family.zarr")
    assert outcome.status == 0
    return SimpleNamespace(arguments=arguments, family=folder / "family.zarr", changes=outcome.changes)


only_the_sweep = pytest.mark.parametrize("build", ["navier_stokes"], indirect=True)


def marks(store):
    """The finished tasks, each with a mark that changes if it is written again."""
    return {(file.parent.name, file.stat().st_mtime_ns) for file in store.glob("[!.]*/.zattrs")}


def assert_resumes(cli, build, out):
    kept = marks(out.with_suffix(".zarr.partial"))
    with pytest.raises(FieldgenError, match=r"did not finish|does not exist"):
        open_family(out)
    assert cli(*build.arguments, out)[0] == 0
    assert kept <= marks(out)
    assert_same(out, build.family)


def assert_same(out, unbroken):
    for task, other in zip(open_family(out).tasks, open_family(unbroken).tasks, strict=True):
        assert (task.name, task.split, task.parameters) == (other.name, other.split, other.parameters)
        xr.testing.assert_identical(task.fields, other.fields)
    files, expected = ({file.relative_to(store) for file in store.rglob("*")} for store in (out, unbroken))
    assert files == expected
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("third", range(3))
def test_a_killed_build_resumes(build, kill, cli, out, third):
    # The last few changes come after the family has taken its name.
    among = range(third * build.changes // 3, (third + 1) * build.changes // 3 - 5)
    kill(*build.arguments, out, among=among, seed=third)
    assert len(marks(out.with_suffix(".zarr.partial"))) >= third // 2
    assert_resumes(cli, build, out)


def test_a_build_on_a_full_disk_says_so_and_resumes(build, full_disk, cli, out):
    status, error, _ = full_disk(*build.arguments, out, after=build.changes * 3 // 4)
    assert (status, "Free some space" in error) == (1, True)
    assert len(marks(out.with_suffix(".zarr.partial"))) == 1
    assert_resumes(cli, build, out)


def test_a_download_or_a_chunk_that_is_cut_short_is_made_whole(build, full_disk, cli, out):
    assert full_disk(*build.arguments, out, file_bytes=2000).status == 1
    assert_resumes(cli, build, out)


@only_the_sweep
def test_a_killed_overwrite_keeps_the_old_family(build, kill, out):
    shutil.copytree(build.family, out)
    kill(*build.arguments, out, "--seed", 1, "--overwrite", among=range(10, build.changes - 10), seed=0)
    assert marks(out) == marks(build.family)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) * 2 // 3] ^= 1
    file.write_bytes(content)


HARMS = {
    "flipped": flip_a_bit,
    "emptied": lambda file: file.write_bytes(b""),
    "lost": lambda file: file.unlink(),
}
DAMAGES = [
    *((harm, file) for harm in HARMS for file in ("fields/0.0.0", "is_reference/0")),
    ("lost", "x/0"),
    ("lost", "block/.zarray"),
    ("lost", ".zattrs"),
    ("emptied", ".zattrs"),
]


@only_the_sweep
@pytest.mark.parametrize(("harm", "file"), DAMAGES)
def test_damage_is_refused_when_finished_and_mended_before(build, cli, out, harm, file):
    shutil.copytree(build.family, out)
    HARMS[harm](out / "viscosity_0.05" / file)
    status, _, error = cli("info", out)
    assert (status, "The store is damaged" in error) == (1, True)

    sound = min(marks(out))
    out.rename(out.with_suffix(".zarr.partial"))
    status, _, error = cli(*build.arguments, out)
    assert (status, "viscosity_0.05 is damaged" in error) == (0, True)
    assert sound in marks(out)
    assert_same(out, build.family)


@only_the_sweep
def test_an_unfinished_build_is_never_mixed_with_another(build, cli, out):
    unfinished = shutil.copytree(build.family, out.with_suffix(".zarr.partial"))
    assert "other settings (seed)" in cli(*build.arguments, out, "--seed", 1)[2]
    (unfinished / ".zattrs").unlink()
    assert "settings are lost" in cli(*build.arguments, out, "--seed", 1)[2]
    assert marks(unfinished) == marks(build.family)
    assert cli(*build.arguments, out, "--seed", 1, "--overwrite")[0] == 0
    assert [task.parameters["seed"] for task in open_family(out).tasks] == [1, 1]


def test_a_second_writer_is_refused_and_disturbs_nothing(build, command, out):
    unfinished = shutil.copytree(build.family, out.with_suffix(".zarr.partial"))
    with sole_writer(out):
        status, error, _ = command(*build.arguments, out, "--overwrite")
    assert (status, "Another process is writing" in error) == (1, True)
    assert marks(unfinished) == marks(build.family)
