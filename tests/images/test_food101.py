import hashlib
import io
import tarfile

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fieldgen import FieldgenError
from fieldgen.datasets import build_food101, open_family
from fieldgen.datasets.sources.images import _tar


@pytest.fixture
def build(tmp_path):
    def run(source, **options):
        out = build_food101(source, tmp_path / "a.zarr", size=8, overwrite=True, progress=False, **options)
        return open_family(out)

    return run


def pack(food, *extras):
    """Dishes are interleaved, and the lists come last."""
    with tarfile.open(food.parent / "food-101.tar.gz", "w:gz") as archive:
        for extra in extras:
            archive.addfile(extra, io.BytesIO(bytes(extra.size)))
        for file in sorted(food.rglob("*.j*"), key=lambda file: file.name):
            archive.add(file, file.relative_to(food.parent))
    return food.parent / "food-101.tar.gz"


def member(name, **facts):
    info = tarfile.TarInfo(name)
    for fact, value in facts.items():
        setattr(info, fact, value)
    return info


def test_folder_and_archive_agree(build, food, cli):
    family = build(food)
    assert family.splits == ("train", "validation", "test")
    pizza = family["pizza"].fields.compute()
    assert pizza.shape == (8, 3, 8, 8)
    assert_allclose(family["pizza"].reference.sel(channel="blue").mean(("y", "x")), [0, 30], atol=4)
    assert_allclose(pizza[0, 0, [0, -1], 0], [0, 250], atol=6)
    assert_array_equal(pizza[3, 0], pizza[3, 2])
    assert_array_equal(build(pack(food))["pizza"].fields, pizza)
    assert "ramen" in cli("build", "food101", pack(food), "--dry-run")[1]


def test_the_download_resumes_and_is_checked(build, food, server):
    archive, url = pack(food), f"{server.url}/food-101.tar.gz"
    spec = {"md5": hashlib.md5(archive.read_bytes()).hexdigest()}
    server.allowance = 1000
    with pytest.raises(FieldgenError, match="Repeat the command to resume"):
        build(url, spec=spec)
    server.allowance = 2**40
    assert len(build(url, spec=spec)) == 3
    assert server.sent == archive.stat().st_size
    with pytest.raises(FieldgenError, match="MD5"):
        build(url)
    assert not list((food.parent / "cache").rglob("*.tar.gz"))


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ([member("../outside.txt", size=1)], "outside its folder"),
        ([member("food-101/link", type=tarfile.SYMTYPE, linkname="..")], "a link"),
        ([member("food-101/big", size=2**21)], "of 2 MB"),
        ([member(f"food-101/{index}", size=2**20) for index in range(3)], "expands"),
    ],
)
def test_unsafe_archives_are_refused(build, food, monkeypatch, extras, message):
    monkeypatch.setattr(_tar, "_LARGEST_MEMBER_BYTES", 2**20)
    with pytest.raises(FieldgenError, match=message):
        build(pack(food, *extras))
    assert sorted(path.name for path in food.parent.iterdir()) == ["food-101", "food-101.tar.gz"]


def test_faults_are_named(build, food):
    archive = pack(food)
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(FieldgenError, match=r"food-101\.tar\.gz.*cut short"):
        build(archive)
    (food / "images/pizza/3.jpg").write_text("gone")
    with pytest.raises(FieldgenError, match=r"pizza/3\.jpg"):
        build(food)
    (food / "images/pizza/3.jpg").unlink()
    with pytest.raises(FieldgenError, match=r"has no .*pizza/3\.jpg"):
        build(food)
    (food / "meta/test.json").write_text('{"pizza": ["../../secret"]}')
    with pytest.raises(FieldgenError, match=r"test\.json"):
        build(food)
