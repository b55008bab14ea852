"""Find components by name. Nothing is imported until it is asked for."""

from __future__ import annotations

import contextlib
import functools
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from importlib.metadata import Distribution, entry_points
from typing import Any, TypeVar, get_args, overload

import pluggy

from corrkit.errors import UsageError, suggest
from corrkit.plugin import hooks
from corrkit.plugin.hooks import Entry, Kind

ComponentClass = TypeVar("ComponentClass", bound=type)

Use = tuple[str, str]
"""A kind and a name that were looked up, or ``"suffix"`` and a file's suffix."""

_IN_PROCESS = "corrkit.register"
_uses: ContextVar[tuple[set[Use], ...]] = ContextVar("uses", default=())


@contextlib.contextmanager
def noting_uses() -> Iterator[set[Use]]:
    """Collect what this thread looks up by name or by suffix, since a result depends on it."""
    token = _uses.set((*_uses.get(), used := set[Use]()))
    try:
        yield used
    finally:
        _uses.reset(token)


def _note(kind: str, name: str) -> None:
    for used in _uses.get():
        used.add((kind, name))


def _disputed(kind: str, name: str, claimants: Iterable[str]) -> UsageError:
    return UsageError(f"the {kind} {name!r} is claimed by both {' and '.join(claimants)}")


class Registry:
    """The entries of all plugins, with the plugin that made each claim."""

    def __init__(self) -> None:
        self.commands: dict[str, dict[str, Callable[..., None]]] = defaultdict(dict)
        self.failures: dict[str, str] = {}
        self.distributions: dict[str, Distribution | None] = {}
        """The distribution of each plugin, by its top-level package."""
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
            commands = [call for some in manager.hook.register_commands() for call in some]
            if odd := {entry.kind for entry in entries} - set(get_args(Kind)):
                raise UsageError(f"unknown kind {min(odd)!r}; {suggest(min(odd), get_args(Kind))}")
        except Exception as error:
            self.failures[name] = f"{type(error).__name__}: {error}"
            return
        for entry in entries:
            self.add(entry, name)
        for command in commands:
            self.add_command(command, name)

    def add_command(self, command: Callable[..., None], plugin: str) -> None:
        """Record a claim to the subcommand that has this function's name."""
        self.commands[command.__name__.replace("_", "-")][plugin] = command

    def command(self, name: str) -> Callable[..., None]:
        """The one subcommand with this name."""
        if len(claims := self.commands[name]) > 1:
            raise _disputed("command", name, claims)
        return next(iter(claims.values()))

    def add(self, entry: Entry, plugin: str) -> None:
        """Record a claim; a plugin's later claim to a name replaces its earlier one."""
        claims = self._claims[entry.kind, entry.name] | {plugin: entry}
        firm = {claimant: each for claimant, each in claims.items() if not each.yields}
        self._claims[entry.kind, entry.name] = firm or claims

    def names(self, kind: Kind) -> list[str]:
        """All names of one kind."""
        return sorted(name for claimed, name in self._claims if claimed == kind)

    def entries(self, kind: Kind) -> list[Entry]:
        """Every claim of one kind, disputed or not."""
        return [e for name in self.names(kind) for e in self._claims[kind, name].values()]

    def opening(self, suffix: str) -> list[str]:
        """The names of the modalities that open files with a suffix."""
        _note("suffix", suffix)
        able = [entry for entry in self.entries("modality") if suffix in entry.suffixes]
        return sorted({e.name for e in able if not e.yields} or {e.name for e in able})

    def claimants(self, kind: Kind, name: str) -> list[str]:
        """The plugins that claim a name."""
        return list(self._claims.get((kind, name), ()))

    def registered(self) -> list[Entry]:
        """What `register` added in this process."""
        return [claims[_IN_PROCESS] for claims in self._claims.values() if _IN_PROCESS in claims]

    def entry(self, kind: Kind, name: str) -> Entry:
        """The one entry with this name."""
        _note(kind, name)
        claims = self._claims.get((kind, name))
        if not claims:
            broken = "".join(f" (plugin {p} failed to load: {e})" for p, e in self.failures.items())
            raise UsageError(f"unknown {kind} {name!r}; {suggest(name, self.names(kind))}{broken}")
        if len(claims) > 1:
            raise _disputed(kind, name, claims)
        return next(iter(claims.values()))

    def load(self, kind: Kind, name: str) -> Any:
        """Import the class with this name."""
        target = self.entry(kind, name).target
        try:
            found = pkgutil.resolve_name(target) if isinstance(target, str) else target
        except Exception as error:
            raise UsageError(f"the {kind} {name!r} ({target}) failed to load: {error}") from error
        # Results and caches record the class's own name, and must lead back to the same class.
        if (getattr(found, "kind", None), getattr(found, "name", None)) != (kind, name):
            raise UsageError(f'{target} must be a class of the kind {kind} with `name = "{name}"`')
        return found


@functools.cache
def installed() -> Registry:
    """The registry of this process, filled from the entry points on first use."""
    registry = Registry()
    for point in sorted(entry_points(group="corrkit"), key=lambda point: point.value):
        registry.add_plugin(point.value, point.load)
        registry.distributions[point.module.partition(".")[0]] = point.dist
    return registry


def installed_names(kind: Kind) -> list[str]:
    """The names that ``corrkit plugins`` lists for one kind.

    Parameters
    ----------
    kind : {"modality", "extractor", "measure", "head", "recipe"}

    Returns
    -------
    list of str
    """
    return installed().names(kind)


def restore(registered: list[Entry]) -> None:
    """Take over, in a worker, what another process registered."""
    for entry in registered:
        installed().add(entry, _IN_PROCESS)


@overload
def register(component: ComponentClass, suffixes: Iterable[str] = ()) -> ComponentClass: ...
@overload
def register(*, suffixes: Iterable[str]) -> Callable[[ComponentClass], ComponentClass]: ...
def register(component: Any = None, suffixes: Iterable[str] = ()) -> Any:
    """Make a class known by its `name`, with no packaging. It also works as a decorator.

    Registering again replaces the earlier class, so a notebook's cell can be run twice.

    Parameters
    ----------
    component : type
        A modality, extractor, measure or head.
    suffixes : iterable of str
        The endings of the files that a modality opens, such as ``[".edf"]``.

    Returns
    -------
    type
        The class, unchanged.
    """
    if component is None:
        return functools.partial(register, suffixes=suffixes)
    if not hasattr(component, "kind") or not hasattr(component, "__mro__"):
        raise UsageError("register takes the class of a modality, extractor, measure or head")
    if not isinstance(name := getattr(component, "name", None), str):
        raise UsageError(f'{component.__name__} needs a name: add `name = "..."` to the class')
    if lacking := sorted(getattr(component, "__abstractmethods__", ())):
        raise UsageError(f"{component.__name__} must define {' and '.join(lacking)}")
    others = [p for p in installed().claimants(component.kind, name) if p != _IN_PROCESS]
    if others and not installed().entry(component.kind, name).yields:
        raise _disputed(component.kind, name, [*others, component.__name__])
    # Sent unbuilt, the class would undo a worker's own build of it with every task.
    component.model_rebuild()
    endings = [suffixes] if isinstance(suffixes, str) else suffixes
    dotted = tuple(f".{ending.lower().lstrip('.')}" for ending in endings)
    installed().add(Entry(component.kind, name, component, dotted), _IN_PROCESS)
    return component
