"""Every installed component keeps the published contract."""

import pytest

import corrkit
from corrkit.plugin.registry import installed
from corrkit.testing import check_extractor, check_head, check_measure, check_modality
from tests import formulas


def needing_no_parameters(kind, interface):
    """Those that need some are checked beside their other tests."""
    classes = {name: installed().load(kind, name) for name in installed().names(kind)}
    return [
        name
        for name, cls in classes.items()
        if issubclass(cls, interface)
        and not any(field.is_required() for field in cls.model_fields.values())
    ]


@pytest.mark.parametrize("name", needing_no_parameters("measure", corrkit.CorrespondenceMeasure))
def test_measure(name):
    check_measure(name)


@pytest.mark.parametrize("bandwidth", [3.0, "maxmin", "recording"])
@pytest.mark.parametrize("name", ["trace", "hsic"])
def test_kernel_measure_against_its_formula(name, bandwidth):
    def formula(*sides):
        own = [2 * v.var(axis=0).sum() if bandwidth == "recording" else bandwidth for v in sides]
        return getattr(formulas, name)(*sides, own)

    check_measure(corrkit.measure(name, bandwidth=bandwidth), formula=formula)


@pytest.mark.parametrize(
    "name", [*needing_no_parameters("extractor", corrkit.StreamStep), "resample"]
)
def test_step(name, video):
    if name != "follow":
        return check_extractor(name)
    pictures = corrkit.modality("video", size=160).open(str(video))
    motion = corrkit.extract(pictures, corrkit.extractor("motion", follow=True))
    return check_extractor(corrkit.extractor(name, span="2s"), motion)


@pytest.mark.parametrize("name", ["video", "audio"])
def test_media_modality(name, video):
    check_modality(name, video)


@pytest.mark.parametrize(
    ("name", "modality"),
    [
        ("motion", "video"),
        ({"name": "motion", "follow": True}, "video"),
        ("pixels", "video"),
        ("periodogram", "audio"),
        ("mel", "audio"),
        ("mfcc", "audio"),
    ],
)
def test_media_extractor(name, modality, video):
    check_extractor(name, corrkit.modality(modality).open(str(video)))


@pytest.mark.parametrize("recipe", ["localize", "sync"])
def test_head(recipe, video):
    check_head(recipe, video)
