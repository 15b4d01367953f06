"""Our own Transformer: how it is set up for training, stored and opened. Nothing is pickled."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lengthlab.config.recipes import Recipe
from lengthlab.corpus.spacing import SPACING_FILE
from lengthlab.corpus.views.registry import describe_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.lazy import torch
from lengthlab.models.codecs import SubwordCodec
from lengthlab.models.devices import once_it_fits
from lengthlab.models.interface import Model, Predictor
from lengthlab.models.opening import ModelKind, Trainee, TrainingSetup
from lengthlab.storage import read_json, write_json

if TYPE_CHECKING:
    from lengthlab.models.transformer.network import Transformer

logger = logging.getLogger(__name__)
# The weights that have a row for each id.
_TABLES = ("embedding", "source_embedding", "target_embedding", "output_bias")


class OwnTransformer(ModelKind):
    """A Transformer that is trained from scratch, on the corpus's own pieces."""

    name = "transformer"
    recipe_class = Recipe
    has_own_tokens = False

    def predictor(self, codec: SubwordCodec, device: str, precision: str) -> Predictor:
        from lengthlab.models.transformer.predictor import TransformerPredictor

        network, dtype = load_transformer(self.folder, codec), getattr(torch, precision)
        return once_it_fits(lambda: TransformerPredictor(network.to(device), dtype), "the model")

    @classmethod
    def settings_of(cls, recipe: Recipe) -> None:
        """None are needed, as its folder holds its whole recipe."""
        return

    @classmethod
    def parameters(cls, recipe: Recipe, pieces: int) -> int:
        tables = 1 if recipe.embeddings == "shared-unit" else 2
        return recipe.layer_parameters + tables * pieces * recipe.dim

    @classmethod
    def shape(cls, recipe: Recipe) -> str:
        return f"encoder and decoder of depth {recipe.layers} and width {recipe.dim}"

    @classmethod
    def trainee(cls, recipe: Recipe, setup: TrainingSetup) -> Trainee:
        """It starts with random weights, its parent's, or those of a stored model."""
        from lengthlab.models.transformer.predictor import TransformerPredictor

        codec = SubwordCodec(setup.vocabulary, setup.tokenisation, setup.view, setup.spacing)
        dev = setup.view.held_out(setup.dev_words, setup.vocabulary)
        if recipe.start_from:  # A path on this machine would mean nothing once the folder is moved.
            recipe = recipe.model_copy(update={"start_from": Path(recipe.start_from).name})
        network = new_transformer(recipe, codec)
        if setup.start:
            network.load_state_dict(load_transformer(setup.start, codec).state_dict())
        elif setup.warm_start:
            pieces = len(setup.vocabulary)
            if unknown := pieces - start_from(setup.warm_start, network, setup.vocabulary):
                logger.warning(
                    "warning: %s lacks %d of this corpus's %d pieces, "
                    "whose embeddings start random",
                    setup.warm_start.name,
                    unknown,
                    pieces,
                )
        return Trainee(
            network=network,
            heads=recipe.layers * recipe.heads,
            data=setup.viewed_pairs,
            dev=dev,
            dev_sources=dev.source,
            as_model=lambda: Model(codec, TransformerPredictor(network)),
            save=lambda folder, record: save_transformer(folder, network.cpu(), codec, record),
        )


def new_transformer(recipe: Recipe, codec: SubwordCodec) -> Transformer:
    """An untrained Transformer for the codec's ids."""
    from lengthlab.models.transformer.network import Transformer

    vocabulary = codec.vocabulary
    return Transformer(recipe, len(vocabulary) + codec.view.tags, vocabulary.target_size)


def save_transformer(
    folder: Path, transformer: Transformer, codec: SubwordCodec, training: dict[str, Any]
) -> None:
    """Write all that is needed to use the model elsewhere, and the record of its training."""
    from safetensors.torch import save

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
    """The stored Transformer, on the CPU and in evaluation mode."""
    transformer = new_transformer(Recipe.stored(read_json(folder / "model.json")["recipe"]), codec)
    transformer.load_state_dict(_stored_weights(folder))
    return transformer.eval()


def _stored_weights(folder: Path) -> dict[str, torch.Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(folder / "weights.safetensors")
    except SafetensorError as error:
        raise LengthlabError(f"{folder / 'weights.safetensors'} is damaged: {error}") from None


def start_from(folder: Path, transformer: Transformer, vocabulary: Vocabulary) -> int:
    """Copy a stored model's weights in, and return how many of the vocabulary's pieces it had.

    Rows of the tables are matched by their pieces. A new piece or a view's tag stays random.
    """
    stored = _stored_weights(folder)
    stored_pieces = Vocabulary.load(folder / "vocabulary.json").pieces
    stored_ids = {piece: index for index, piece in enumerate(stored_pieces)}
    old_ids = {
        new_id: stored_ids[piece]
        for new_id, piece in enumerate(vocabulary.pieces)
        if piece in stored_ids
    }
    for name, weight in transformer.state_dict().items():  # These tensors record no gradient.
        if name not in _TABLES:
            weight.copy_(stored[name])
            continue
        # The target's tables hold only the first ids.
        rows = [
            new for new, old in old_ids.items() if new < len(weight) and old < len(stored[name])
        ]
        weight[rows] = stored[name][[old_ids[row] for row in rows]]
        if name == "embedding":  # Its last row starts the target.
            weight[-1] = stored[name][-1]
    return len(old_ids)
