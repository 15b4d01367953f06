"""A trained model on disk: settings, vocabulary and weights, and nothing pickled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from lengthlab.config.corpora import Tokenisation
from lengthlab.config.recipes import Recipe
from lengthlab.corpus.views import View, parse_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.models.transformer.network import Transformer
from lengthlab.storage import read_json, write_json


def new_transformer(recipe: Recipe, vocabulary: Vocabulary, view: View) -> Transformer:
    return Transformer(recipe, len(vocabulary) + view.tags, vocabulary.outputs)


@dataclass(frozen=True)
class StoredModel:
    transformer: Transformer
    vocabulary: Vocabulary
    tokenisation: Tokenisation
    view: View

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        (folder / "weights.safetensors").write_bytes(save(self.transformer.state_dict()))
        self.vocabulary.save(folder / "vocabulary.json")
        description = {
            "recipe": self.transformer.recipe.model_dump(mode="json"),
            "tokenisation": self.tokenisation.model_dump(mode="json"),
            "view": self.view.model_dump(mode="json"),
            "training": training,
        }
        write_json(folder / "model.json", description)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "StoredModel":
        if not (folder / "model.json").is_file():
            raise LengthlabError(f"{folder} is not a model's folder: it has no model.json")
        description = read_json(folder / "model.json")
        if gap := description.get("gap"):
            raise LengthlabError(f"{folder} was not trained: {gap}")
        vocabulary = Vocabulary.load(folder / "vocabulary.json")
        view = parse_view(description["view"])
        transformer = new_transformer(Recipe(**description["recipe"]), vocabulary, view)
        try:
            transformer.load_state_dict(load_file(folder / "weights.safetensors"))
        except SafetensorError as error:
            raise LengthlabError(f"{folder / 'weights.safetensors'} is damaged: {error}") from None
        tokenisation = Tokenisation(**description["tokenisation"])
        return cls(transformer.to(device).eval(), vocabulary, tokenisation, view)
