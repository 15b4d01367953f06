"""What measures, decoders, views and losses share: a base class, and their decorators."""

import inspect
import pkgutil
import re
import reprlib
from collections.abc import Callable
from functools import cache, cached_property
from hashlib import sha256
from importlib import import_module
from inspect import get_annotations
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pydantic import (
    AfterValidator,
    PydanticUserError,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    create_model,
    model_serializer,
)

from lengthlab.config.base import Settings, kind_of
from lengthlab.errors import LengthlabError
from lengthlab.plugins.files import Plugin, Plugins

_LONGEST_SUFFIX = 50


class Component(Settings):
    """A measure, decoder, view or loss. Its fields are its settings in the config."""

    kind: str
    plugin: ClassVar[Plugin | None] = None  # None if it is built in

    # A subclass must define one of these methods. A misspelt one then fails before any training.
    one_needed: ClassVar[tuple[str, ...]]
    # Raise it when a change to a built-in one changes its results. A plug-in's code is hashed.
    code_version: ClassVar[int] = 1

    @model_serializer(mode="wrap")
    def _sets_in_order(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Sort each set. Its own order differs between processes, and so would the fingerprint."""
        settings: dict[str, Any] = dump(self)
        for key, value in settings.items():
            if isinstance(getattr(self, key), set | frozenset):
                settings[key] = sorted(value, key=str)
        return settings

    @property
    def label(self) -> str:
        """Its name in tables and folders: `noisy`, or `noisy-rate-0.2` off its defaults."""
        return _safe(self.kind) + self.suffix

    @property
    def suffix(self) -> str:
        """The part of its label that gives its settings."""
        return _safe("".join(f"-{key}-{value}" for key, value in self.departures().items()))

    def identity(self) -> dict[str, Any]:
        """All that it adds to a fingerprint."""
        if not self.plugin:
            version = {} if self.code_version == 1 else {"code_version": self.code_version}
            return self.resolved() | version
        # The defaults that a plug-in declares are part of its code.
        declared = {
            key
            for ancestor in type(self).__mro__
            if not ancestor.__module__.startswith("lengthlab.")
            for key in get_annotations(ancestor)
        }
        inherited = {key: value for key, value in self.resolved().items() if key not in declared}
        changed = {key: value for key, value in self.departures().items() if key in declared}
        return {"kind": self.kind, **inherited, **changed, "plugin": self.plugin.digest}

    def fault(self, cause: str) -> LengthlabError:
        """An error that names it, and a plug-in's file and line."""
        return self.plugin.fault(cause) if self.plugin else LengthlabError(f"{self.kind} {cause}")


def _safe(text: str) -> str:
    """The text, fit for a folder's name. Where that loses anything, a hash keeps it distinct."""
    safe = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII)[:_LONGEST_SUFFIX]
    return text if safe == text else f"{safe.rstrip('-')}-{sha256(text.encode()).hexdigest()[:6]}"


# For a setting whose default is a whole number: it may be given a fraction, and 2.0 is 2.
_Number = Annotated[int | float, AfterValidator(lambda n: int(n) if n == int(n) else n)]


class FromFunction(Component):
    """Calls the function with the inputs that it names, and with its settings."""

    offered: ClassVar[tuple[str, ...]]  # the inputs that a function of this role may name
    function: ClassVar[Callable[..., Any]]
    inputs: ClassVar[tuple[str, ...]]
    setting_names: ClassVar[tuple[str, ...]]

    def call(self, **offered: Any) -> Any:
        """The function's result."""
        inputs = {name: offered[name] for name in self.inputs}
        settings = {name: getattr(self, name) for name in self.setting_names}
        return type(self).function(**inputs, **settings)


Wrapper = TypeVar("Wrapper", bound=FromFunction)


def class_for(function: Callable[..., Any], wrapper: type[Wrapper]) -> type[Wrapper]:
    """The wrapper's subclass for this function. A ValueError says what is wrong with it."""
    parameters = inspect.signature(function).parameters
    fields: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in wrapper.offered:
            if parameter.default is parameter.empty or parameter.default is None:
                continue
            raise ValueError(
                f"gives {name} a default, but lengthlab supplies that input; "
                "remove the default, or give your own setting another name"
            )
        if parameter.default is parameter.empty:
            raise ValueError(
                f"has the parameter {name!r}; allowed: {', '.join(wrapper.offered)}, "
                "and settings of your own, which need a default"
            )
        taken = {*dir(wrapper), *wrapper.model_fields, *FromFunction.__annotations__}
        if name in taken or name.startswith("_"):
            raise ValueError(f"cannot have a setting named {name!r}; give it another name")
        fields[name] = (_setting_type(parameter), parameter.default)
    made: type[Wrapper] = create_model(
        function.__name__, __base__=wrapper, __module__=function.__module__, **fields
    )
    made.function, made.setting_names = function, tuple(fields)
    made.inputs = tuple(name for name in parameters if name in wrapper.offered)
    return made


def _setting_type(parameter: inspect.Parameter) -> Any:
    """A parameter's annotation, or its default's type. With none, YAML's 1e-3 would be text."""
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    by_default = {bool: bool, int: _Number, float: float, str: str}
    return by_default.get(type(parameter.default), Any)


def shown(value: Any) -> str:
    """A plug-in's result, short enough for a message."""
    return (
        f"a tensor of shape {list(value.shape)}" if hasattr(value, "shape") else reprlib.repr(value)
    )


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
        """Register it. The definition is unchanged, so a plug-in can be imported and tried."""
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
        classes = {}
        for definition in self._decorated:
            made = self._as_class(definition)
            kind = made.model_fields["kind"].default
            is_hyphenated = kind == _name_of(definition).replace("_", "-")
            classes[kind if is_hyphenated else _name_of(definition)] = made
        return dict(sorted(classes.items()))

    def parse(self, data: Any, plugins: Plugins = NO_PLUGINS) -> Kind:
        """The component that a config gives as a kind's name, or as {kind: ..., settings}."""
        if isinstance(data, self.base):
            return data
        data = {"kind": data} if isinstance(data, str) else data
        users = plugins.of(self.name)
        if clashes := users.keys() & self.built_in.keys():
            raise users[min(clashes)].fault("has the name of a built-in one; give it another")
        try:
            kind = kind_of(data, [*self.built_in, *users])
        except ValueError as error:
            advice = f"One of your own needs @lengthlab.{self.name}, and its file under `plugins`"
            raise ValueError(f"{error}. {advice}") from None
        chosen = self._plugin_class(users[kind]) if kind in users else self.built_in[kind]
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
    """A definition's name in the config: CrossEntropy is cross_entropy."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", definition.__name__).lower()
