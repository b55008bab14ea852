"""What the encoder of OpenAI's Whisper makes of a sound, 50 times a second."""

import functools
import os
import threading

import numpy as np
import onnxruntime
import xarray as xr
from huggingface_hub import hf_hub_download
from pydantic import Field
from scipy.signal import resample_poly

from corrkit import Array, Clock, FeatureExtractor

_RATE, _FFT, _HOP, _BANDS = 16_000, 400, 160, 80
_SPAN, _FRAMES = 30, 1500  # the seconds that the model hears at once, and its frames for them
_FILE = "onnx/encoder_model_quantized.onnx"
_loading = threading.Lock()


@functools.cache
def _load(model: str) -> onnxruntime.InferenceSession:
    """Once in each worker process. A model in a field would be pickled with every task."""
    path = os.path.join(model, _FILE) if os.path.isdir(model) else hf_hub_download(model, _FILE)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # dask alone parallelises
    return onnxruntime.InferenceSession(path, options)


def _session(model: str) -> onnxruntime.InferenceSession:
    with _loading:  # threads that begin together must not each load it
        return _load(model)


def log_mel(sound: Array) -> Array:
    """(band, frame), as Whisper was trained on: Slaney's mel scale, over a range of 80 dB."""
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), _BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(_FFT, 1 / _RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    bands = np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(sound, _FFT // 2, "reflect"), _FFT)
    power = abs(np.fft.rfft(frames[:-1:_HOP] * np.hanning(_FFT + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(bands @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8) + 4) / 4


@functools.lru_cache(maxsize=4)
def _encoded(model: str, sound: bytes, rate: int) -> Array:
    """Neighbouring blocks share a stretch, so the last few are kept."""
    mel = log_mel(resample_poly(np.frombuffer(sound, np.float32), _RATE, rate))
    return _session(model).run(None, {"input_features": mel[None].astype(np.float32)})[0][0]


class Whisper(FeatureExtractor):
    """The features of Whisper's encoder: 384 for each tick, with the smallest model."""

    name = "whisper"

    model: str = Field(default="Xenova/whisper-tiny", description="On Hugging Face, or a folder.")

    def context(self, step: float, sample_step: float) -> tuple[float, float]:
        return _SPAN + sample_step, _SPAN + sample_step

    def extract(self, block: xr.DataArray, clock: Clock) -> xr.DataArray:
        rate, times = round(block.attrs["rate"]), block["time"].to_numpy()
        mono = block.mean(block.dims[1:]).to_numpy() if block.ndim > 1 else block.to_numpy()
        width = _session(self.model).get_outputs()[0].shape[-1]
        frames = np.full((len(clock), width), np.nan, np.float32)
        # Stretches begin at whole multiples of 30 s, so a frame is the same in any block.
        stretches, within = np.divmod(np.floor(clock.times * _FRAMES / _SPAN + 0.5), _FRAMES)
        for stretch in np.unique(stretches):
            places = np.floor((times - stretch * _SPAN) * rate + 0.5).astype(int)
            inside = (places >= 0) & (places < _SPAN * rate)
            if inside.any() and np.isfinite(mono[inside]).all():
                sound, ticks = np.zeros(_SPAN * rate, np.float32), stretches == stretch
                sound[places[inside]] = mono[inside]
                frames[ticks] = _encoded(self.model, sound.tobytes(), rate)[
                    within[ticks].astype(int)
                ]
        return xr.DataArray(frames, dims=("time", "feature"))
