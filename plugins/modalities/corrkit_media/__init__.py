"""Video and sound: files, folders of frames and live sources."""

from corrkit import Entry, hookimpl

_VIDEO = ".3gp .avi .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .webm .wmv"
_AUDIO = ".aac .ac3 .aif .aiff .caf .flac .m4a .mka .mp3 .oga .ogg .opus .wav .wma"


@hookimpl
def register_components() -> list[Entry]:
    return [
        Entry("modality", "video", "corrkit_media.video:Video", tuple(_VIDEO.split())),
        Entry("modality", "audio", "corrkit_media.audio:Audio", tuple(_AUDIO.split())),
    ]
