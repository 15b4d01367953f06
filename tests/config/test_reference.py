import re

from support.project import REPOSITORY

from lengthlab.config import corpora, generation, parts, recipes, run
from lengthlab.corpus.views.registry import view
from lengthlab.decoders.registry import decoder
from lengthlab.measures.metrics import METRICS
from lengthlab.pipeline import config as schema
from lengthlab.studies.kinds import STUDY_KINDS

SECTIONS = [
    *(schema.Config, run.Plots, run.Resources, run.Demand, recipes.Recipe),
    *(recipes.PretrainedRecipe, generation.ServedRecipe),
    *(corpora.Corpus, corpora.Split, parts.Remote, *parts.PART_FORMATS.values()),
    *(design.settings_class for design in STUDY_KINDS.values()),
    *view.built_in.values(),
    *decoder.built_in.values(),
]
REFERENCE = (REPOSITORY / "docs/config.md").read_text()


def words_in_code(text):
    return set(re.findall(r"\w+(?:-length)?", " ".join(re.findall(r"`(.+?)`", text))))


def test_the_config_reference_has_every_key_and_no_other():
    keys = {key for section in SECTIONS for key in section.model_fields}
    # Transformers' manual has the rarer keys of its GenerationConfig.
    assert keys - {*generation.GenerationSettings.model_fields, "other"} <= words_in_code(REFERENCE)
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", REFERENCE, re.M))
    assert (
        {"merges", "beam"}
        <= words_in_code(first_cells)
        <= keys | {*decoder.built_in, *view.built_in}
    )


def test_the_method_names_every_metric():
    named = words_in_code((REPOSITORY / "docs/method.md").read_text())
    assert set(METRICS) - named == {f"unique_{n}" for n in range(2, 6)}
