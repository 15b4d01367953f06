"""The warm Python of `lengthlab.pipeline.warm`, with the whole library imported, for the tests.

A process that it starts is no child of its caller: signals, limits and dropped privileges do not
reach it. Nor does a variable that is read at import, such as PYTHONPATH, unless it is given here.
"""

import atexit
import os
import pkgutil
from contextlib import ExitStack
from functools import cache

import lengthlab
from lengthlab.pipeline import warm

_ENVIRONMENT = dict(os.environ)  # before any test has patched it
_servers = ExitStack()
atexit.register(_servers.close)


@cache
def warm_python(**variables):
    """The stand-in's path. Each set of extra environment variables has a server of its own."""
    library = (module.name for module in pkgutil.walk_packages(lengthlab.__path__, "lengthlab."))
    # torch imports _dynamo for its first optimiser.
    modules = [*warm.SLOW_IMPORTS, "torch._dynamo", *library]
    return _servers.enter_context(warm.warm_python(modules, _ENVIRONMENT | variables))
