"""What ``corrkit inspect`` prints."""

from __future__ import annotations

import json
import re
import warnings
from typing import Any

import numpy as np

import corrkit
from corrkit import InputError, Signal
from corrkit.cli import say
from corrkit_inspect.plot import draw
from corrkit_inspect.survey import Survey, survey

_LISTED = 24


def report(
    source: str, name: str | None, parameters: dict[str, Any], out: str, as_json: bool
) -> None:
    """Read a file, plot it and print the facts."""
    shown = corrkit.redacted(source)
    try:
        filesystem, path = corrkit.locate(source)
        if not filesystem.exists(path):
            raise InputError("no such file")
        modality = corrkit.modality(name or corrkit.modality_for(source).name, **parameters)
        signal = modality.open(source if corrkit.is_url(source) else path)
        found = survey(signal)
    except (InputError, OSError) as error:
        cause = corrkit.redacted(str(error))
        if as_json:
            print(json.dumps({"input": shown, "error": cause}))
        raise InputError(f"{shown}: {cause}") from None
    facts = {"input": shown, "modality": modality.name, **_facts(signal, found)}
    title = re.split(r"[/\\]", shown.rstrip("/\\"))[-1]
    corrkit.claim_files(out, [f"{title}.png"])
    facts["plot"] = f"{out.rstrip('/')}/{title}.png"
    with corrkit.replacing(facts["plot"]) as file, warnings.catch_warnings(action="ignore"):
        draw(file, title, _moment(signal, signal.start), signal, found)
    if as_json:
        print(json.dumps(facts))
    else:
        for label, lines in _lines(signal, facts).items():
            for number, line in enumerate(lines):
                say(f"{label * (not number):<12} {line}")


def _facts(signal: Signal, found: Survey) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return float(f"{value:.7g}") if np.isfinite(value) else None

    ranges = zip(
        found.names,
        np.fmin.reduce(found.low),
        np.fmax.reduce(found.high),
        found.missing,
        strict=True,
    )
    return {
        "clock": getattr(signal, "clock_source", "") or "the file's timestamps",
        "rate_hz": float(signal.rate),
        "start": float(signal.start),
        "stop": float(signal.stop),
        "zoned": getattr(signal, "zoned", None),
        "samples": found.count,
        "shape": found.sizes,
        "gap_count": found.gap_count,
        "gap_seconds": round(found.gap_seconds, 6),
        "gaps": found.gaps,
        "channels": [
            {
                "name": name,
                "min": number(low),
                "max": number(high),
                "missing": float(missing / found.count),
            }
            for name, low, high, missing in ranges
        ],
        "passed_over": getattr(signal, "passed_over", {}),
        "notes": list(getattr(signal, "notes", ())),
    }


def _length(seconds: float) -> str:
    unit, size = corrkit.unit_for(seconds)
    return f"{seconds / size:.4g} {unit}"


def _moment(signal: Signal, time: float) -> str:
    zoned = getattr(signal, "zoned", None)
    if zoned is None and signal.epoch is None:
        return f"{round(time, 4):.12g} s"
    date = (
        signal.epoch.dates(np.array([time]))[0]
        if signal.epoch
        else np.datetime64(round(1000 * time), "ms")
    )
    text = re.sub(r"\.0+$|(?<=\.\d{3})\d+$", "", str(date).replace("T", " "))
    return text + " UTC" * bool(zoned)


def _some(lines: list[str]) -> list[str]:
    return lines[:_LISTED] + [f"and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)


def _lines(signal: Signal, facts: dict[str, Any]) -> dict[str, list[str]]:
    start, stop = (_moment(signal, facts[key]) for key in ("start", "stop"))
    gaps = [f"{_length(b - a)} after {_moment(signal, a)}" for a, b in facts["gaps"][:5]]
    total = f"{facts['gap_count']}, of {_length(facts['gap_seconds'])} in all"
    width = max(len(channel["name"]) for channel in facts["channels"][:_LISTED])
    channels = [
        f"{channel['name']:<{width}}  "
        + (
            "no values"
            if channel["min"] is None
            else f"{channel['min']:.5g} to {channel['max']:.5g}"
        )
        + f", {100 * channel['missing']:.2g}% missing" * (0 < channel["missing"] < 1)
        for channel in facts["channels"]
    ]
    reasons: dict[str, list[str]] = {}
    for name, reason in facts["passed_over"].items():
        reasons.setdefault(reason, []).append(name)
    shape = ", ".join(f"{dim} {size}" for dim, size in facts["shape"].items())
    return {
        "File": [f"{facts['input']}, opened as {facts['modality']}"],
        "Clock": [facts["clock"] + "; its dates name no time zone" * (facts["zoned"] is False)],
        "Rate": [f"{facts['rate_hz']:.6g} Hz, a sample every {_length(1 / facts['rate_hz'])}"],
        "Span": [f"{start} to {stop} ({_length(facts['stop'] - facts['start'])})"],
        "Samples": [f"{facts['samples']:,}" + f", each of {shape}" * (len(facts["shape"]) > 1)],
        "Gaps": [total, *gaps] if gaps else ["none"],
        "Channels": _some(channels),
        "Passed over": [f"{', '.join(_some(names))}: {why}" for why, names in reasons.items()],
        "Notes": _some(facts["notes"]),
        "Plot": [facts["plot"]],
    }
