"""A plain function as a component: its parameters with defaults become its settings."""

import inspect
import reprlib
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, create_model

from lengthlab.plugins.component import Component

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
    """Without a type, YAML's 1e-3 would arrive as text."""
    if parameter.annotation is not parameter.empty:
        return parameter.annotation
    by_default = {bool: bool, int: _Number, float: float, str: str}
    return by_default.get(type(parameter.default), Any)


def shown(value: Any) -> str:
    """A plug-in's result, short enough for a message."""
    return (
        f"a tensor of shape {list(value.shape)}" if hasattr(value, "shape") else reprlib.repr(value)
    )
