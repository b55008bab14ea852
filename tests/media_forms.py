"""Write a scene in the forms that ordinary files take, with PyAV alone."""

import functools
import io
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from corrkit_demo.scene import RATE, Scene

SCENE = Scene(seconds=6, width=256, height=144)
_TICK = Fraction(1, 90_000)


@functools.cache
def _drawn(time):
    return SCENE.picture(time)


def resized(width, height):
    return lambda image, _: np.asarray(Image.fromarray(image).resize((width, height)))


def write(
    path,
    *,
    fps=25,
    shown=lambda times: times,
    drawn_at=lambda time: time,
    change=lambda image, time: image,
    codec="libx264",
    pixels="yuv420p",
    prepare=lambda stream: None,
    sound_codec="aac",
    rate=RATE,
    layout="mono",
    gains=(1,),
    edit=lambda wave: wave,
    heard=lambda time: True,
    zero=0.0,
    options=None,
    tags=None,
    cover=False,
):
    """`shown` picks the frames' times and `heard` the packets; a codec of None is left out."""
    with av.open(str(path), "w", container_options=options or {}) as out:
        out.metadata.update(tags or {})
        packets = []
        if cover:
            packets += _cover(out)
        if codec:
            times = shown(np.arange(int(SCENE.seconds * fps)) / fps)
            images = [change(_drawn(round(drawn_at(time), 6)), time) for time in times]
            packets += _pictures(out, codec, pixels, fps, times + zero, images, prepare)
        if sound_codec:
            wave = edit(SCENE.sound().to_numpy()[:, 0].copy())
            wave = np.interp(
                np.arange(len(wave) * rate // RATE) * RATE / rate, range(len(wave)), wave
            )
            packets += _sound(out, sound_codec, rate, layout, np.outer(wave, gains), heard, zero)
        out.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def _pictures(out, codec, pixels, fps, times, images, prepare):
    fast = (
        {"preset": "veryfast", "g": "30"}
        if codec == "libx264"
        else {"b": "600k"} | ({"deadline": "realtime"} if codec == "libvpx" else {})
    )
    stream = out.add_stream(codec, Fraction(fps).limit_denominator(1001), fast)
    encoder = stream.codec_context
    encoder.height, encoder.width = images[0].shape[:2]
    encoder.pix_fmt, encoder.thread_count = pixels, 1
    if codec != "mpeg4":
        encoder.time_base = _TICK
    prepare(stream)
    packets = []
    for time, image in zip(times, images, strict=True):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
        frame.pts, frame.time_base = round(time / _TICK), _TICK
        packets += encoder.encode(frame)
    return _owned(packets + encoder.encode(None), stream)


def _sound(out, codec, rate, layout, samples, heard, zero):
    stream = out.add_stream(codec, rate, {"b": "96k"} if codec == "wmav2" else {}, layout=layout)
    frame = av.AudioFrame.from_ndarray(samples.astype(np.float32).reshape(1, -1), "flt", layout)
    frame.rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(zero * rate)
    packets = stream.codec_context.encode(frame) + stream.codec_context.encode(None)
    return _owned([p for p in packets if heard(float(p.pts * p.time_base) - zero)], stream)


def _cover(out):
    stream = out.add_stream("mjpeg", 1, width=64, height=64, pix_fmt="yuvj420p")
    stream.disposition = av.stream.Disposition.attached_pic
    Image.new("RGB", (64, 64), "red").save(picture := io.BytesIO(), "jpeg")
    packet = av.Packet(picture.getvalue())
    packet.pts, packet.dts, packet.time_base = 0, 0, _TICK
    return _owned([packet], stream)


def _owned(packets, stream):
    for packet in packets:
        packet.stream = stream
    return packets


def delayed(seconds):
    """An edit that makes the sound late, or early, under timestamps that look normal."""
    return lambda wave: np.roll(wave, round(seconds * RATE))
