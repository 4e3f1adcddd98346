"""The training mixture: its plan, its kinds, its twins and its build."""

import itertools
import weakref
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fieldgen import FieldgenError
from fieldgen.cli import main
from fieldgen.datasets import build_mixture, open_family
from fieldgen.datasets.sources.mixture import _tasks, endless_mixture
from fieldgen.datasets.sources.mixture._canvas import Canvas
from fieldgen.datasets.sources.mixture._channels import flow_channels
from fieldgen.datasets.sources.mixture._kinds import KINDS, patterns
from fieldgen.datasets.sources.mixture._plan import Draw, Specification, View, plan
from fieldgen.datasets.sources.mixture._tasks import compute, is_lively, twin_of
from fieldgen.solvers import equations

DATASETS = Path(__file__).parents[2] / "datasets"
TINY = {"train_tasks": 6, "validation_tasks": 1, "fields": 4, "large_fields": 4}


def canvas(side=32, count=4, seed=0):
    return Canvas(np.random.default_rng(seed), side, count)


@pytest.fixture(scope="module")
def draws():
    return list(plan(Specification.resolve(DATASETS / "mixture.toml")))


def test_the_committed_plan_is_the_default_and_stays_as_it_is(draws):
    assert Specification.resolve(DATASETS / "mixture.toml") == Specification()
    assert Counter(draw.split for draw in draws for _ in draw.views) == {"train": 9001, "validation": 122}
    assert [draw.names[-1] for draw in draws[::2000]] == [
        "streaks_00000_0",
        "automaton_02000_0",
        "random_rule_04000_0",
    ]


def test_the_plan_has_the_intended_shares(draws):
    views = [(KINDS[draw.kind].group, view) for draw in draws for view in draw.views]
    for share, holds in [
        (0.36, lambda group, view: group == "flow" and not view.twin),
        (0.18, lambda group, view: group == "pattern" and not view.twin),
        (0.5, lambda _, view: view.shape[1] == 32),
        (0.05, lambda _, view: view.shape[1] == 128),
        (0.8, lambda _, view: view.channels == 1),
        (0.7, lambda _, view: view.crop is None),
    ]:
        assert np.mean([holds(*each) for each in views]) == pytest.approx(share, abs=0.025)


def test_every_kind_lies_in_one_split(draws):
    assert {(draw.kind, draw.split) for draw in draws} == {(name, kind.split) for name, kind in KINDS.items()}


def test_a_larger_mixture_begins_with_the_smaller(draws):
    large = Specification.resolve(DATASETS / "mixture_large.toml")
    assert large.train_tasks == 10 * Specification().train_tasks
    assert list(itertools.islice(plan(large), 50)) == draws[:50]


def test_random_equations_keep_away_from_the_test_kinds():
    dice = canvas()
    a, b = np.array([patterns.draw_powers(dice) for _ in range(2000)]).T
    assert ((abs(a - 2) >= 0.4) | (abs(b - 4) >= 0.8)).all()
    assert not {"kuramoto_sivashinsky", "cahn_hilliard", "swift_hohenberg"} & set(KINDS)


def test_with_the_forbidden_powers_a_random_equation_would_be_swift_hohenberg():
    start = canvas(count=1).smooth(8).astype(float)
    terms = patterns.Terms(2, 4, damping=0.7, quadratic=0.5, cubic=1)
    ours = patterns.equation(terms, 30, 0.1, np.eye(2)).solve(start, 2)
    theirs = equations.swift_hohenberg(0.3, 0.5, length=30, longest_step=0.1).solve(start, 2)
    np.testing.assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_usable_tasks(kind):
    side = 64 if KINDS[kind].group == "flow" else 48
    views = (View(32, channels=4), View(48, (24, 32)))
    whole, cropped = compute(Draw(0, KINDS[kind].split, 0, kind, side, 4, views))
    assert (whole.fields.shape, cropped.fields.shape) == ((4, 4, 32, 32), (4, 1, 24, 32))
    assert whole.periodic
    assert not cropped.periodic
    assert not cropped.symmetries
    assert whole.parameters["kind"] == kind
    assert len(set(whole.channels)) == 4
    for task in (whole, cropped):
        missing = np.isnan(task.fields)
        assert (missing == missing[0, 0]).all()
        assert missing.any() == ("mask" in task.parameters["geography"])
        assert (np.nanstd(task.fields, axis=(0, 2, 3)) > 0).all()


def test_only_homogeneous_tasks_are_marked_so():
    tasks = [compute(Draw(0, "train", index, "mapped", 32, 4, (View(32),)))[0] for index in range(60)]
    marks = {(task.parameters["geography"] == "none", task.symmetries) for task in tasks}
    assert marks == {(True, ("shift_x", "shift_y")), (False, ())}


def test_dull_and_broken_fields_are_refused():
    good = canvas(count=8).smooth(10)[:, None]
    assert is_lively(good)
    for bad in (0 * good + 1, good * np.nan, good * 1e9, good[[0] * 8], canvas(count=8).noise()[:, None]):
        assert not is_lively(bad)


def test_derived_fields_of_a_taylor_green_vortex():
    y, x = np.indices((32, 32)) * 2 * np.pi / 32
    vorticity = 5 * np.sin(x) * np.sin(2 * y)
    found = flow_channels(canvas(count=1, seed=1), vorticity[None, None], 8)
    u = found["u"] - found["u"].mean()
    np.testing.assert_allclose(u[0], 2 * np.sin(x) * np.cos(2 * y), atol=1e-4)
    np.testing.assert_allclose(found["v"][0], -np.cos(x) * np.sin(2 * y), atol=1e-4)
    np.testing.assert_allclose(found["pressure"][0], np.cos(2 * x) + np.cos(4 * y) / 4, atol=1e-4)


@pytest.mark.parametrize("twin", ["phase_randomised", "gaussian"])
def test_twins_keep_the_spectrum_and_the_links_but_not_the_skew(twin):
    skewed = np.exp(0.6 * canvas(count=64).smooth(6))
    fields = np.stack([skewed, 3 - 2 * skewed], 1)[..., :24, :]
    other = twin_of(fields, twin, np.random.default_rng(1))
    rows = [np.square(np.abs(np.fft.rfft2(each[:, 0]))).mean((0, 2)) for each in (fields, other)]
    np.testing.assert_allclose(rows[1][1:6], rows[0][1:6], rtol=0.2)
    np.testing.assert_allclose(other[:, 1], 3 - 2 * other[:, 0], atol=1e-3)
    skews = [np.mean(((each - each.mean()) / each.std()) ** 3) for each in (skewed, other[:, 0])]
    assert skews[0] > 1.5
    assert abs(skews[1]) < 0.15


def test_a_negated_twin_is_its_original_negated():
    view = View(32, channels=2)
    original, twin = compute(Draw(0, "train", 0, "cells", 32, 4, (view, replace(view, twin="negated"))))
    assert twin.parameters["kind"] == "negated_twin"
    np.testing.assert_array_equal(twin.fields, -original.fields)


def test_an_interrupted_build_resumes_to_the_same_fields_on_any_workers(tmp_path, monkeypatch):
    whole = open_family(build_mixture(tmp_path / "whole.zarr", spec=TINY, workers=1, progress=False))
    computed = []

    def failing(draw):
        computed.append((draw.split, draw.index))
        if len(computed) == 2:
            raise KeyboardInterrupt
        return compute(draw)

    monkeypatch.setattr(_tasks, "compute", failing)
    with pytest.raises(KeyboardInterrupt):
        build_mixture(tmp_path / "parts.zarr", spec=TINY, workers=1, progress=False)
    resumed = open_family(build_mixture(tmp_path / "parts.zarr", spec=TINY, workers=3, progress=False))
    assert computed.count(computed[0]) == 1
    assert set(whole.splits) == {"train", "validation"}
    for one, other in zip(whole.tasks, resumed.tasks, strict=True):
        assert (one.name, one.parameters) == (other.name, other.parameters)
        np.testing.assert_array_equal(one.pool_values()[0], other.pool_values()[0])


def test_a_build_lets_go_of_the_fields_that_it_has_written(tmp_path, monkeypatch):
    (task,), drawn, held = compute(Draw(0, "train", 0, "mapped", 32, 4, (View(32),))), [], []

    def watched(draw):
        held.append(sum(fields() is not None for fields in drawn))
        drawn.append(weakref.ref(fields := task.fields.copy()))
        return [replace(task, name=name, fields=fields) for name in draw.names]

    monkeypatch.setattr(_tasks, "compute", watched)
    build_mixture(tmp_path / "m.zarr", spec=TINY, tasks=40, workers=1, progress=False)
    assert len(held) > 10
    assert max(held) <= 4


def test_a_dry_run_counts_and_writes_nothing(tmp_path, capsys):
    assert main(["build", "mixture", "--tasks", "40", "--dry-run", "--out", str(tmp_path / "m.zarr")]) == 0
    assert "validation" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("spec", "named"), [({"feilds": 8}, "fields"), ({"train_tasks": 0}, "train_tasks")])
def test_wrong_settings_are_refused_by_name(tmp_path, spec, named):
    with pytest.raises(FieldgenError, match=named):
        build_mixture(tmp_path / "m.zarr", spec=spec)


def test_the_endless_mixture_begins_as_the_stored_one(tmp_path):
    stored = open_family(build_mixture(tmp_path / "m.zarr", spec=TINY, workers=1, progress=False))
    for task in itertools.islice(endless_mixture(spec=TINY), 2):
        np.testing.assert_array_equal(task.fields, stored[task.name].fields)
