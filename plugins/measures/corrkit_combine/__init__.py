"""Measures made of other measures."""

from corrkit import Entry, hookimpl


@hookimpl
def register_components() -> list[Entry]:
    names = "sum", "product", "minimum", "maximum", "rank", "gate"
    rules = [Entry("measure", name, f"corrkit_combine.rules:{name.title()}") for name in names]
    return [*rules, Entry("measure", "on", "corrkit_combine.parts:On")]
