"""Plug-ins from a few lines of text."""

from textwrap import dedent

from lengthlab.plugins.files import Plugins


def plugins_of(source):
    """The file is ideas.py. Its line 1 is the import, and line 2 the first of `source`."""
    return Plugins({"ideas.py": "import lengthlab\n" + dedent(source).lstrip("\n")})


def parsed(role, source, settings="mine"):
    return role.parse(settings, plugins_of(source))
