"""The contract checks pass sound components, and catch each way of breaking one."""

import itertools
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import corrkit
from corrkit.testing import (
    ContractError,
    check_extractor,
    check_head,
    check_measure,
    check_modality,
)
from tests import formulas

calls = itertools.count()


def with_methods(base, **methods):
    return type("Broken", (base,), {"__module__": __name__, **methods})()


class Covariance(corrkit.CorrespondenceMeasure):
    name = "covariance"

    def score(self, x, y):
        return np.square((x - x.mean(axis=0)).T @ y).sum()


def scaled_by(calibrate):
    return {
        "calibrate": lambda self, x, y: {"scale": calibrate(x)},
        "score": lambda self, x, y: Covariance.score(self, x, y) * self.state["scale"][0],
    }


def overwrites(self, x, y, window):
    scores = Covariance.slide(self, x, y, window)
    x[0] = 0
    return scores


class Stale:
    def advance(self, x, y):
        return np.ones(max(len(x), len(y)))


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"name": None}, "must have a name"),
        ({"score": lambda s, x, y: float(next(calls))}, "the same each time"),
        ({"score": lambda s, x, y: (x.T @ y).sum(axis=0)}, "one finite number"),
        ({"score": lambda s, x, y: -Covariance.score(s, x, y)}, "score higher"),
        ({"score": lambda s, x, y: Covariance.score(s, x, y) / x.var()}, "never varies"),
        ({"score_batch": lambda s, x, y: 2 * Covariance.score_batch(s, x, y)}, "score_batch must"),
        ({"slide": lambda s, x, y, n: Covariance.slide(s, x, y, n)[1:]}, "slide must"),
        ({"slide": overwrites}, "leave x and y unchanged"),
        ({"scan": lambda s, *given: Covariance.scan(s, *given[:-1], 1)}, "moving=0"),
        ({"contributions": lambda s, x, y: x[..., 0]}, "sum to score"),
        ({"updater": lambda s, x, y, n: Stale()}, "a tracker must"),
        (scaled_by(lambda x: x.var(axis=(0, 2))), "pass over NaN"),
        (scaled_by(lambda x: np.array([x.var()])), "depend on the other cells"),
        (scaled_by(lambda x: x.var(axis=(1, 2))), "first axis is the cells"),
        (scaled_by(lambda x: [1.0]), "not an array"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_broken_measure_fails(methods, message):
    with pytest.raises(ContractError, match=message):
        check_measure(with_methods(Covariance, **methods), window=8)


class Previous(corrkit.StreamStep):
    name = "previous"

    def margin(self, step):
        return 1, 0

    def transform(self, block, step):
        return block.shift(time=1)


def doubles_in_place(self, block, step):
    block.values[:] *= 2
    return block


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"margin": lambda s, step: (0, 0)}, "chunking"),
        ({"transform": lambda s, block, step: block - block.mean("time")}, "chunking"),
        ({"transform": lambda s, block, step: block[1:]}, "a frame for each tick"),
        ({"transform": doubles_in_place}, "leave its block unchanged"),
        ({"transform": lambda s, block, step: block + 0 * block.values.sum()}, "NaN must spoil"),
        ({"context": lambda s, step, sample_step: (0, 0)}, "live frames"),
        ({"__getstate__": lambda s: threading.Lock()}, "must pickle"),
        (
            {
                "calibrate": lambda s, sample: {"mean": sample.values.mean(axis=0)},
                "transform": lambda s, block, step: block - s.state["mean"],
            },
            "pass over NaN",
        ),
    ],
)
def test_a_broken_step_fails(methods, message):
    with pytest.raises(ContractError, match=message):
        check_extractor(with_methods(Previous, **methods))


class Nearest(corrkit.FeatureExtractor):
    name = "nearest"

    def context(self, step, sample_step):
        return sample_step, sample_step

    def extract(self, block, clock):
        return block.reindex(time=clock.times, method="nearest")


@pytest.mark.parametrize(
    ("extract", "message"),
    [
        (lambda s, block, clock: block[::8][: len(clock)], "chunking"),
        (lambda s, block, clock: block.sel(time=clock.times, method="nearest"), "no samples"),
    ],
)
def test_a_broken_first_step_fails(extract, message):
    with pytest.raises(ContractError, match=message):
        check_extractor(with_methods(Nearest, extract=extract))


class Numbers(corrkit.Modality):
    name = "numbers"

    def open(self, source):
        try:
            values = np.loadtxt(source)
        except ValueError as error:
            raise corrkit.InputError(str(error)) from None
        return corrkit.ArraySignal(xr.DataArray(values, {"time": np.arange(len(values)) / 10}))


@pytest.fixture
def numbers(tmp_path, rng):
    np.savetxt(tmp_path / "a.numbers", rng.normal(size=50))
    return tmp_path / "a.numbers"


def from_zero(self, start, stop):
    block = corrkit.ArraySignal.read(self, start, stop)
    return block.assign_coords(time=np.arange(len(block)) / 10)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"read": lambda s, start, stop: s.samples.sel(time=slice(start, stop))}, "time < stop"),
        ({"read": from_zero}, "times are off"),
        ({"read": lambda s, start, stop: s.samples[::-1]}, "do not increase"),
        ({"pieces": lambda s, start, stop: filter(len, [s.read(start, stop)])}, "there are none"),
        ({"stop": 5.0}, "stop is 5.0"),
        ({"rate": 20.0}, "rate is 20"),
        ({"lock": threading.Lock()}, "must pickle"),
    ],
)
def test_a_broken_signal_fails(members, message, numbers):
    def open_broken(self, source):
        signal = Numbers.open(self, source)
        signal.__class__ = type("Broken", (corrkit.ArraySignal,), members)
        vars(signal).update({key: value for key, value in members.items() if not callable(value)})
        return signal

    with pytest.raises(ContractError, match=message):
        check_modality(with_methods(Numbers, open=open_broken), numbers)


def test_a_modality_that_crashes_on_a_bad_file_fails(numbers):
    def careless(self, source):
        np.loadtxt(source)
        return Numbers.open(self, source)

    with pytest.raises(ContractError, match="must raise InputError"):
        check_modality(with_methods(Numbers, open=careless), numbers)


def test_a_modality_that_takes_a_bad_file_fails(numbers):
    credulous = with_methods(Numbers, open=lambda self, _: Numbers.open(self, str(numbers)))
    with pytest.raises(ContractError, match="took a file of random bytes"):
        check_modality(credulous, numbers)


def test_a_measure_that_is_consistent_but_not_its_formula_fails():
    with pytest.raises(ContractError, match="equal the formula"):
        check_measure("hsic", formula=lambda x, y: 1.01 * formulas.hsic(x, y, ("maxmin", "maxmin")))


class Mean(corrkit.Head):
    name = "mean"

    def answer(self, job):
        return corrkit.Answer("Done.", {"mean": job.x.values.mean()})


def recipe_with(head):
    side = {"modality": Numbers()}
    return {"x": side, "y": side, "measure": Covariance(), "head": head}


def on_main_thread(block):
    return 0 * block + (threading.current_thread() is threading.main_thread())


def appends(self, job):
    with Path(job.source).open("a") as file:
        file.write("1\n")
    return corrkit.Answer("Done.", {})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda s, job: {"mean": 1}, "must give an Answer"),
        (lambda s, job: corrkit.Answer("Done.", {"folder": job.folder}), "line of JSON"),
        (lambda s, job: corrkit.Answer("Done.", {"error": 0.1}), "corrkit's own"),
        (lambda s, job: corrkit.Answer("Done.", {}, "plot.png"), "did not write plot.png"),
        (lambda s, job: corrkit.Answer("Done.", {"n": next(calls)}), "the same answer"),
        (lambda s, job: corrkit.Answer("Done.", {"n": len(np.loadtxt(job.source))}), "InputError"),
        (lambda s, job: corrkit.Answer("Done.", {}), "took a file of random bytes"),
        (lambda s, job: corrkit.Answer("Done.", {"n": job.x.data.npartitions}), "size of blocks"),
        (
            lambda s, job: corrkit.Answer(
                "Done.", {"on": job.x.data.map_blocks(on_main_thread).mean().compute()}
            ),
            "other workers",
        ),
        (appends, "leave its input unchanged"),
    ],
)
def test_a_broken_head_fails(answer, message, numbers):
    with pytest.raises(ContractError, match=message):
        check_head(recipe_with(with_methods(Mean, answer=answer)), numbers)


def test_the_sound_originals_pass(numbers):
    check_measure(Covariance(), window=8)
    check_extractor(Previous())
    check_extractor(Nearest())
    check_modality(Numbers(), numbers)
    check_head(recipe_with(Mean()), numbers)
