"""The decorators `measure`, `decoder`, `view` and `loss`, and the kinds that each one knows."""

import pkgutil
import re
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any, Generic, TypeVar

from pydantic import PydanticUserError, ValidationInfo, create_model

from lengthlab.config.base import kind_of
from lengthlab.plugins.component import Component
from lengthlab.plugins.files import Plugin, Plugins

Kind = TypeVar("Kind", bound=Component)
Definition = TypeVar("Definition", bound=Callable[..., Any])
NO_PLUGINS = Plugins({})


class Role(Generic[Kind]):
    """A decorator for functions and classes. The built-in ones are the files of one package."""

    def __init__(
        self,
        name: str,
        base: type[Kind],
        from_function: Callable[[Callable[..., Any]], type[Kind]],
        package: str,
    ) -> None:
        self.name, self.base, self.from_function, self.package = name, base, from_function, package
        self._decorated: list[Any] = []
        self._plugin_class = cache(self._load)

    def __call__(self, definition: Definition) -> Definition:
        """It returns the definition unchanged, so a plug-in can be imported and tried as it is."""
        # A user's definitions are found in the text of the files that the config names.
        if definition.__module__.startswith(self.package):
            self._decorated.append(definition)
        return definition

    @cached_property
    def built_in(self) -> dict[str, type[Kind]]:
        """Each built-in kind, by its name."""
        for module in pkgutil.iter_modules(import_module(self.package).__path__):
            if not module.ispkg:
                import_module(f"{self.package}.{module.name}")
        classes = {_name_of(each): self._as_class(each) for each in self._decorated}
        return dict(sorted(classes.items()))

    def parse(self, data: Any, plugins: Plugins = NO_PLUGINS) -> Kind:
        """The component that a config gives as a kind's name, or as {kind: ..., settings}."""
        if isinstance(data, self.base):
            return data
        data = {"kind": data} if isinstance(data, str) else data
        own = plugins.of(self.name)
        for name in own.keys() & self.built_in.keys():
            raise own[name].fault("has the name of a built-in one; give it another")
        try:
            kind = kind_of(data, [*self.built_in, *own])
        except ValueError as error:
            advice = f"One of your own needs @lengthlab.{self.name}, and its file under `plugins`"
            raise ValueError(f"{error}. {advice}") from None
        chosen = self._plugin_class(own[kind]) if kind in own else self.built_in[kind]
        return chosen.model_validate(data)

    def validate(self, data: Any, info: ValidationInfo) -> Kind:
        """`parse` as a pydantic validator, with the run's plug-ins as its context."""
        return self.parse(data, info.context or NO_PLUGINS)

    def _load(self, plugin: Plugin) -> type[Kind]:
        definition, base = plugin.definition, self.base
        try:
            loaded = self._as_class(definition, plugin.name)
        except (ValueError, TypeError, PydanticUserError) as error:
            raise plugin.fault(str(error).splitlines()[0]) from error
        if loaded.__init__ is not base.__init__:
            raise plugin.fault("cannot have an __init__; write its settings as annotated fields")
        if all(getattr(loaded, name) is getattr(base, name) for name in base.one_needed):
            raise plugin.fault(f"needs the method {' or '.join(base.one_needed[:2])}")
        loaded.plugin = plugin
        return loaded

    def _as_class(self, definition: Any, name: str | None = None) -> type[Kind]:
        made = definition if isinstance(definition, type) else self.from_function(definition)
        if not issubclass(made, self.base):
            raise ValueError(f"must be a function, or a subclass of lengthlab.{self.base.__name__}")
        if name is None and made is definition:
            return made
        # The kind is set here, so that a subclass can never pass for its parent.
        kind = (str, name or _name_of(definition))
        return create_model(made.__name__, __base__=made, __module__=made.__module__, kind=kind)


def _name_of(definition: Any) -> str:
    """CrossEntropy is cross_entropy."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", definition.__name__).lower()
