"""Kinds of container, and the ways in which a track can be put into one."""

from __future__ import annotations

import io
from dataclasses import dataclass, field
from typing import Any

import av

from corrkit import Signal
from corrkit_media.container import ANY_TAGS
from corrkit_media.quicktime import TIMESCALE

_BIT_RATE = 128_000  # for each channel; at this rate a second encoding is not heard
_ENCODERS = {"opus": "libopus", "vorbis": "libvorbis"}  # FFmpeg's own are experimental


@dataclass(frozen=True)
class Form:
    """A kind of file."""

    suffix: str
    muxer: str
    options: dict[str, str] = field(default_factory=dict)

    @property
    def hides(self) -> bool:
        """Whether an edit list keeps what lies before time 0 from being played."""
        return self.muxer in ("mp4", "mov", "3gp")

    def is_unusual_for(self, stream: Any) -> bool:
        """MP4 can hold uncompressed sound, but few players take it there."""
        return self.muxer == "mp4" and getattr(stream.codec_context, "name", "").startswith("pcm_")

    def open(self, file: Any) -> Any:
        """A container to write to."""
        options = self.options | ({"movie_timescale": str(TIMESCALE)} if self.hides else {})
        return av.open(file, "w", self.muxer, container_options=options, **ANY_TAGS)


def is_cover(stream: Any) -> bool:
    """Whether a stream is a single picture that illustrates the file."""
    return bool(stream.disposition & av.stream.Disposition.attached_pic)


@dataclass(frozen=True)
class Copier:
    """A way to add a stream whose packets are copied."""

    stream: Any
    keep_tag: bool

    def add(self, out: Any) -> Any:
        """The new stream."""
        copy, codec = (
            out.add_stream_from_template(self.stream, opaque=True),
            self.stream.codec_context,
        )
        copy.disposition = self.stream.disposition
        if self.keep_tag and codec is not None:
            copy.codec_context.codec_tag = codec.codec_tag
        if self.stream.type == "video":
            copy.codec_context.framerate = self.stream.average_rate or self.stream.guessed_rate or 0
            if aspect := self.stream.sample_aspect_ratio:
                copy.codec_context.sample_aspect_ratio = aspect
        return copy


@dataclass(frozen=True)
class Encoder:
    """A way to add a stream of sound that is encoded."""

    name: str
    rate: int
    layout: str
    bit_rate: int
    sample_format: str

    def add(self, out: Any) -> Any:
        """The new stream."""
        codec: Any = av.Codec(self.name, "w")
        rates = codec.audio_rates or [self.rate]
        rate = min((each for each in rates if each >= self.rate), default=max(rates))
        stream = out.add_stream(self.name, rate, layout=self.layout, bit_rate=self.bit_rate)
        if self.sample_format in [each.name for each in codec.audio_formats]:
            stream.codec_context.format = self.sample_format
        return stream


def encoders(samples: Signal, like: Any, same_form: bool, form: Form) -> list[Encoder]:
    """The codec of the track that is replaced, and then those that most containers take."""
    channels = samples.read(samples.start, samples.start).shape[1]
    codec, layout = like.codec_context, f"{channels}{'c' if channels <= 8 else 'C'}"
    if codec.layout.nb_channels == channels and "channels" not in codec.layout.name:
        layout = codec.layout.name
    own = _ENCODERS.get(codec.codec.canonical_name, codec.codec.canonical_name)
    unusual = not same_form and form.is_unusual_for(like)
    generous = max(codec.bit_rate or 0, _BIT_RATE * channels)
    return [
        Encoder(name, round(samples.rate), layout, bit_rate, getattr(codec.format, "name", ""))
        for name in (own, "aac", "libopus", "flac")[unusual:]
        for bit_rate in (generous, codec.bit_rate or 0, 0)
    ]


def fits(way: Copier | Encoder, form: Form) -> bool:
    """Whether a kind of container takes a stream."""
    try:
        with form.open(io.BytesIO()) as out:
            way.add(out)
            out.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True
