"""The decorator that registers a view."""

from lengthlab.corpus.views.function import view_from
from lengthlab.corpus.views.interface import View
from lengthlab.plugins.roles import Role

view = Role("view", View, view_from, "lengthlab.corpus.views")
