"""The outside plugin in examples/ keeps the contract."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from nptdms import ChannelObject, TdmsWriter

import corrkit
from corrkit.testing import check_modality
from corrkit.testing.assertions import small_blocks


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "plugin")


def test_it_reads_tdms(tmp_path, rng):
    from corrkit_example.tdms import Tdms

    values, path = rng.normal(size=(2, 300)), tmp_path / "rig.tdms"
    facts = {"wf_increment": 0.01, "wf_start_time": np.datetime64("1970-01-02T00:00:00", "us")}
    with TdmsWriter(path) as file:
        for part in np.split(values, 3, axis=1):
            file.write_segment(
                [ChannelObject("rig", n, v, facts) for n, v in zip("ab", part, strict=True)]
            )
    check_modality(Tdms(), path)
    samples = Tdms(columns=["rig/b"]).open(str(path)).read(-np.inf, np.inf)
    np.testing.assert_allclose(samples["time"] - 86_400, np.arange(300) / 100, atol=1e-9)
    np.testing.assert_array_equal(samples[:, 0], values[1])
    with TdmsWriter(path) as file:
        file.write_segment([ChannelObject("rig", "a", values[0], {"wf_increment": 0.01})])
    assert Tdms().open(str(path)).start == 0


def test_its_model_is_loaded_once_and_hears_a_sound_when_it_comes(rng):
    from corrkit_example import whisper
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:
        whisper.hf_hub_download(whisper.Whisper().model, whisper._FILE)
    except LocalEntryNotFoundError:
        pytest.skip("the model is not cached, and Hugging Face cannot be reached")
    times = np.arange(6 * 8000) / 8000
    sound = xr.DataArray(0.2 * rng.normal(size=len(times)) * (times % 2 > 1), {"time": times})
    clock = corrkit.Clock(0.0, 0.04, 150)
    whole = corrkit.extract(sound, whisper.Whisper(), clock=clock).to_numpy()
    with small_blocks(100_000):
        stream = corrkit.extract(sound, whisper.Whisper(), clock=clock)
        assert len(stream.chunks[0]) > 1
        np.testing.assert_array_equal(stream, whole)
    assert whisper._load.cache_info().misses == 1
    # Features also tell their place in the stretch, which a sound of the opposite phase cancels.
    opposite = sound.copy(data=np.roll(sound, 8000))
    change = whole - corrkit.extract(opposite, whisper.Whisper(), clock=clock).to_numpy()
    loud, early = clock.times % 2 > 1, clock.times < 4
    heard = change @ (change * (2 * loud[:, None] - 1))[early].mean(axis=0) > 0
    assert (heard == loud)[~early].mean() > 0.9
