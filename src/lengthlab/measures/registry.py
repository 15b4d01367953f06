"""The decorator that registers a measure."""

from lengthlab.measures.function import measure_from
from lengthlab.measures.interface import Measure
from lengthlab.plugins.roles import Role

measure = Role("measure", Measure, measure_from, "lengthlab.measures")
