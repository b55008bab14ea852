"""Video and sound: their modalities, the extractors that read them, and live sources."""

from collections.abc import Callable

from corrkit import Entry, hookimpl
from corrkit_media.command import live

_VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"
_AUDIO = ".aac .ac3 .aif .aiff .caf .flac .m4a .mka .mp3 .oga .ogg .opus .wav .wma"


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("modality", "video", "corrkit_media.video:Video", tuple(_VIDEO.split())),
        Entry("modality", "audio", "corrkit_media.audio:Audio", tuple(_AUDIO.split())),
        Entry("extractor", "motion", "corrkit_media.motion:Motion"),
        Entry("extractor", "pixels", "corrkit_media.pixels:Pixels"),
        Entry("extractor", "periodogram", "corrkit_media.spectra:Periodogram"),
        Entry("extractor", "mel", "corrkit_media.spectra:Mel"),
        Entry("extractor", "mfcc", "corrkit_media.spectra:Mfcc"),
    ]


@hookimpl
def register_commands() -> list[Callable[..., None]]:
    return [live]
