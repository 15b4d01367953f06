"""What can be known to be wrong with a recipe's existing model before any job runs."""

from collections.abc import Iterable
from pathlib import Path

from lengthlab.artifacts.fetched import start_pin, weights_digest
from lengthlab.artifacts.preparation import DIGEST_CACHE
from lengthlab.config.corpora import Corpus
from lengthlab.config.recipes import Architecture, PretrainedRecipe, Recipe
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.views.full import restore_view
from lengthlab.errors import LengthlabError
from lengthlab.models.opening import read_description, stored_prompting, stored_recipe
from lengthlab.models.pretrained.files import is_own_transformer, local_folder
from lengthlab.storage import read_json


def check_existing(recipe: PretrainedRecipe, corpora: Iterable[Corpus]) -> None:
    """A model that lengthlab trained must be used in the way that it was trained."""
    folder = local_folder(recipe.pretrained)
    if not (folder and (folder / "model.json").is_file()):
        return
    if is_own_transformer(folder):
        _check_own_transformer(folder, recipe, corpora)
    elif not recipe.trains:
        _check_view_of_tuned(folder)
    for key, value in stored_prompting(folder).items():
        if key not in recipe.model_fields_set:
            raise LengthlabError(
                f"{folder} was fine-tuned with {key}: {value!r}; give the recipe that or another"
            )


def start_digest(recipe: Recipe) -> str:
    """The hash of the model to start from. What was trained from one outlives its folder."""
    assert recipe.start_from
    folder, pin = Path(recipe.start_from).expanduser(), start_pin(recipe.start_from)
    if not folder.exists() and pin.exists():
        return str(read_json(pin)["content"])
    _check_shape(folder, recipe)
    return weights_digest(folder, DIGEST_CACHE)


def _check_shape(folder: Path, recipe: Recipe) -> None:
    """Weights fit only a Transformer of their own shape."""
    stored = stored_recipe(folder)
    if not isinstance(stored, Recipe):
        raise LengthlabError(f"{folder} is a fine-tuned model; name it under `pretrained`")
    for key in Architecture.model_fields:
        if key != "init" and (value := getattr(stored, key)) != getattr(recipe, key):
            raise LengthlabError(f"{folder} has {key}: {value}, so the recipe needs that too")


def _check_view_of_tuned(folder: Path) -> None:
    """A recipe takes only the Hugging Face files of a tuned model, and they hold no view."""
    view = read_description(folder)["view"]
    has_code = bool(view.get("plugin", {}).get("source"))
    if has_code or restore_view(view, trust_code=False).changes_held_out:
        raise LengthlabError(
            f"{folder} was fine-tuned to read its sources through the view {view['kind']}; "
            "to probe it, add a probe study with that view to the run that tuned it"
        )


def _check_own_transformer(
    folder: Path, recipe: PretrainedRecipe, corpora: Iterable[Corpus]
) -> None:
    """It writes its own corpus's words, and takes no prompt."""
    what = f"{folder} holds a Transformer that lengthlab trained"
    if recipe.trains:
        raise LengthlabError(f"{what}, which can be probed but not fine-tuned")
    for key in recipe.prompting.departures():
        raise LengthlabError(f"{what}, which takes no {key}")
    stored = Tokenisation.stored(read_description(folder)["tokenisation"])
    for corpus in corpora:
        if corpus.tokenisation.identity() == stored.identity():
            continue
        for key, value in stored.model_dump().items():
            if getattr(corpus, key) != value:
                raise LengthlabError(f"{what} with {key}: {value}, so the corpus needs that too")
