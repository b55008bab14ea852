"""Where a value of a recipe was written, so that an error can point to its line."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from corrkit.errors import UsageError
from corrkit.io.secrets import redacted

if TYPE_CHECKING:
    from corrkit.interfaces.component import Location

_MARK = "corrkit-looks-for-this-line"


@dataclass(frozen=True)
class Origin:
    """Some keys in a TOML file and its text; with no file, in a call or on the command line."""

    file: Path | None = None
    text: str = ""
    keys: Location = ()
    by_user: bool = True
    """False in an installed recipe, and in one that lists every setting."""

    def inside(self, *keys: str | int) -> Origin:
        """The origin of a value within this one."""
        return replace(self, keys=(*self.keys, *keys))

    def error(self, location: Location, cause: str) -> UsageError:
        """An error such as ``mine.toml:7: measure.bandwith: unknown key``."""
        line = _line_of(self.text, self.keys) if self.file and self.keys else None
        file = f"{self.file}:{line}" if line else self.file
        parts = file, ".".join(map(str, location)), cause
        return UsageError(redacted(": ".join(str(part) for part in parts if part)))


def _line_of(text: str, keys: Location) -> int | None:
    """No TOML reader keeps positions, but tomlkit keeps the layout: plant a mark and look."""
    import tomlkit
    from tomlkit.items import AoT, InlineTable, Table

    document = tomlkit.parse(text)
    holder: Any = document
    slot, *rest = keys
    while isinstance(value := holder[slot], dict | list) and value:
        slots = list(value if isinstance(value, dict) else range(len(value)))
        if rest and rest[0] in slots:
            holder, slot = value, rest.pop(0)
        elif "name" in slots:
            holder, slot, rest = value, "name", []
        elif isinstance(value, Table) and not value.is_super_table():
            break
        elif isinstance(value, dict | AoT) and not isinstance(value, InlineTable):
            holder, slot, rest = value, slots[0], []
        else:
            break
    if isinstance(value, Table):
        value.comment(_MARK)
    else:
        holder[slot] = _MARK
    before, found, _ = document.as_string().partition(_MARK)
    return before.count("\n") + 1 if found else None
