import re
import runpy

from support.project import REPOSITORY

from lengthlab.config import corpora, generation, parts, recipes, run
from lengthlab.corpus.views.registry import view
from lengthlab.decoders.registry import decoder
from lengthlab.measures.metrics import METRICS
from lengthlab.pipeline import config as schema
from lengthlab.studies.kinds import STUDY_KINDS

SECTIONS = [
    *(schema.Config, run.Plots, run.Demand, recipes.Recipe),
    *(recipes.PretrainedRecipe, generation.ServedRecipe),
    *(corpora.Corpus, parts.Remote, *parts.PART_FORMATS.values()),
    *(design.settings_class for design in STUDY_KINDS.values()),
    *view.built_in.values(),
    *decoder.built_in.values(),
]
REFERENCE = (REPOSITORY / "docs/config.md").read_text()
TABLES = runpy.run_path(str(REPOSITORY / "docs/config_tables.py"))


def test_the_config_reference_is_what_the_settings_say():
    assert TABLES["with_tables"](REFERENCE) == REFERENCE, "run `make docs`"
    assert "| `heads` | `4`; fairseq `8` |" in REFERENCE


def test_every_key_is_described_in_a_class_that_the_reference_shows():
    shown = " ".join(re.findall(r"<!-- keys of (.+) -->", REFERENCE)).split()
    # Transformers' manual has the keys of its GenerationConfig.
    elsewhere = {*generation.GenerationSettings.model_fields, "other", "kind"}
    for section in SECTIONS:
        parents = (parent for parent in section.__mro__ if parent.__name__ in shown)
        described = {key for parent in parents for key in TABLES["descriptions"](parent)}
        assert set(section.model_fields) - described <= elsewhere, section


def test_the_method_names_every_metric():
    code = " ".join(re.findall(r"`(.+?)`", (REPOSITORY / "docs/method.md").read_text()))
    assert set(METRICS) - set(re.findall(r"\w+", code)) == {f"unique_{n}" for n in range(2, 6)}
