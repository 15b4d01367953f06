"""A trained Transformer on disk: settings, vocabulary and weights, and nothing pickled."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.spacing import SPACING_FILE
from lengthlab.corpus.views.full import describe_view
from lengthlab.errors import LengthlabError
from lengthlab.models.subwords import SubwordCodec
from lengthlab.models.transformer.network import Transformer
from lengthlab.storage import read_json, write_json


def new_transformer(recipe: Recipe, codec: SubwordCodec) -> Transformer:
    """An untrained Transformer for the codec's ids."""
    vocabulary = codec.vocabulary
    return Transformer(recipe, len(vocabulary) + codec.view.tags, vocabulary.target_size)


def save_transformer(
    folder: Path, transformer: Transformer, codec: SubwordCodec, training: dict[str, Any]
) -> None:
    """Write all that is needed to use the model elsewhere, and the record of its training."""
    (folder / "weights.safetensors").write_bytes(save(transformer.state_dict()))
    codec.vocabulary.save(folder / "vocabulary.json")
    codec.spacing.save(folder / SPACING_FILE)
    description = {
        "recipe": transformer.recipe.model_dump(mode="json"),
        "tokenisation": codec.tokenisation.model_dump(mode="json"),
        "view": describe_view(codec.view),
        "training": training,
    }
    write_json(folder / "model.json", description)


def load_transformer(folder: Path, codec: SubwordCodec) -> Transformer:
    """The stored weights, on the CPU and in evaluation mode."""
    transformer = new_transformer(Recipe.stored(read_json(folder / "model.json")["recipe"]), codec)
    try:
        transformer.load_state_dict(load_file(folder / "weights.safetensors"))
    except SafetensorError as error:
        raise LengthlabError(f"{folder / 'weights.safetensors'} is damaged: {error}") from None
    return transformer.eval()
