"""Find components by name. Nothing is imported until it is asked for."""

from __future__ import annotations

import functools
import pkgutil
from collections import defaultdict
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any, TypeVar

import pluggy

from corrkit import hooks
from corrkit.errors import UsageError, suggest
from corrkit.hooks import Entry, Kind

if TYPE_CHECKING:
    from corrkit.interfaces.component import Component

ComponentClass = TypeVar("ComponentClass", bound="type[Component]")

_IN_PROCESS = "corrkit.register"


class Registry:
    """The entries of all plugins, with the plugin that made each claim."""

    def __init__(self) -> None:
        self.commands: list[Callable[..., None]] = []
        self.failures: dict[str, str] = {}
        self._claims: dict[tuple[Kind, str], dict[str, Entry]] = defaultdict(dict)

    def add_plugin(self, name: str, load: Callable[[], object]) -> None:
        """Call a plugin's hooks. One that fails is noted and leaves the others working."""
        # A manager each, so that a failing hook cannot take other plugins' answers with it.
        manager = pluggy.PluginManager("corrkit")
        manager.add_hookspecs(hooks)
        try:
            manager.register(load(), name)
            manager.check_pending()
            entries = [entry for some in manager.hook.register_components() for entry in some]
            self.commands += [call for some in manager.hook.register_commands() for call in some]
            for entry in entries:
                self.add(entry, name)
        except Exception as error:
            self.failures[name] = f"{type(error).__name__}: {error}"

    def add(self, entry: Entry, plugin: str) -> None:
        """Record a claim; a plugin's later claim to a name replaces its earlier one."""
        self._claims[entry.kind, entry.name][plugin] = entry

    def names(self, kind: Kind) -> list[str]:
        """All names of one kind."""
        return sorted(name for claimed, name in self._claims if claimed == kind)

    def entries(self, kind: Kind) -> list[Entry]:
        """Every claim of one kind, disputed or not."""
        return [e for name in self.names(kind) for e in self._claims[kind, name].values()]

    def registered(self) -> list[Entry]:
        """What `register` added in this process."""
        return [claims[_IN_PROCESS] for claims in self._claims.values() if _IN_PROCESS in claims]

    def entry(self, kind: Kind, name: str) -> Entry:
        """The one entry with this name."""
        claims = self._claims.get((kind, name))
        if not claims:
            broken = "".join(f" (plugin {p} failed to load: {e})" for p, e in self.failures.items())
            raise UsageError(f"unknown {kind} {name!r}; {suggest(name, self.names(kind))}{broken}")
        if len(claims) > 1:
            raise UsageError(f"the {kind} {name!r} is claimed by both {' and '.join(claims)}")
        return next(iter(claims.values()))

    def load(self, kind: Kind, name: str) -> Any:
        """Import the class with this name."""
        target = self.entry(kind, name).target
        try:
            return pkgutil.resolve_name(target) if isinstance(target, str) else target
        except Exception as error:
            raise UsageError(f"the {kind} {name!r} ({target}) failed to load: {error}") from error


@functools.cache
def installed() -> Registry:
    """The registry of this process, filled from the entry points on first use."""
    registry = Registry()
    for point in sorted(entry_points(group="corrkit"), key=lambda point: point.value):
        registry.add_plugin(point.value, point.load)
    return registry


def restore(registered: list[Entry]) -> None:
    """Take over, in a worker, what another process registered."""
    for entry in registered:
        installed().add(entry, _IN_PROCESS)


def register(component: ComponentClass, suffixes: tuple[str, ...] = ()) -> ComponentClass:
    """Make a class known by its `name`, with no packaging. Works as a decorator.

    Registering again replaces the earlier class, so a notebook cell can be run twice.
    `suffixes` are the endings of the files that a modality opens, such as ``(".edf",)``.
    """
    if not hasattr(component, "name"):
        raise UsageError(f'{component.__name__} needs a name: add `name = "..."` to the class')
    installed().add(Entry(component.kind, component.name, component, suffixes), _IN_PROCESS)
    return component
