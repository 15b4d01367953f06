"""A Hugging Face model: how it is opened, and set up for fine-tuning."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lengthlab.config.generation import REQUEST_KEYS
from lengthlab.config.recipes import PretrainedRecipe, Prompting
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.views.interface import View
from lengthlab.corpus.views.registry import describe_view
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Generator, Model, Predictor
from lengthlab.models.opening import ModelKind, Trainee, TrainingSetup
from lengthlab.models.pretrained.files import origin_title, require_extra
from lengthlab.storage import write_json

if TYPE_CHECKING:
    from lengthlab.models.pretrained.codec import PretrainedCodec

logger = logging.getLogger(__name__)
_CHUNK_PAIRS = 20_000
_HEAD_COUNTS = ("num_hidden_layers", "num_attention_heads")  # in Transformers' configs


class Pretrained(ModelKind):
    """A model that Transformers can load, as it is or fine-tuned."""

    name = "pretrained"
    recipe_class = PretrainedRecipe
    can_generate = True

    def codec(self, view: View) -> PretrainedCodec:
        require_extra()
        from lengthlab.models.pretrained.codec import PretrainedCodec
        from lengthlab.models.pretrained.opening import open_framing

        prompting = Prompting.stored(self.files.settings or {})
        framing = open_framing(self.folder, prompting, self.tokenisation, self.trust_code)
        return PretrainedCodec(framing, self.tokenisation, view, self.vocabulary())

    def predictor(self, codec: PretrainedCodec, device: str, precision: str) -> Predictor:
        from lengthlab.models.pretrained.opening import open_predictor

        return open_predictor(self.folder, codec.framing, device, precision, self.trust_code)

    def generator(self, codec: PretrainedCodec, predictor: Any) -> Generator:
        from lengthlab.models.pretrained.generation import TransformersGenerator

        return TransformersGenerator(predictor)

    @classmethod
    def refuses_settings(cls, settings: Mapping[str, Any]) -> str | None:
        if foreign := settings.keys() & REQUEST_KEYS:
            return f"{min(foreign)} is for a served model, and Transformers has no such setting"
        return None

    @classmethod
    def settings_of(cls, recipe: PretrainedRecipe) -> dict[str, Any]:
        return recipe.prompting.resolved()

    @classmethod
    def trainee(cls, recipe: PretrainedRecipe, setup: TrainingSetup) -> Trainee:
        """It reads the view's pairs as they were typed, through its own tokeniser."""
        require_extra()
        from lengthlab.models.pretrained.codec import PretrainedCodec
        from lengthlab.models.pretrained.opening import open_framing
        from lengthlab.models.pretrained.positions import side_config
        from lengthlab.models.pretrained.tunable import Tunable

        assert setup.start
        view, tokenisation = setup.view, setup.tokenisation
        framing = open_framing(
            setup.start, recipe.prompting, tokenisation, recipe.trust_remote_code
        )
        codec = PretrainedCodec(framing, tokenisation, view, setup.vocabulary)
        tunable = Tunable(setup.start, framing, recipe)

        texts = view.training_texts(setup.all_texts(), setup.all_pairs(), codec.tools)
        data, too_long = _pairs_that_fit(texts, codec, "training")
        counts = {
            "pairs": len(data),
            "pairs_too_long": too_long,
            "pairs_with_unknown": _count_unknown(data, codec),
        }
        viewed_dev = (
            (view.source_text(source, codec.tools), target) for source, target in setup.dev_texts
        )
        dev, _ = _pairs_that_fit(viewed_dev, codec, "dev")

        def save(folder: Path, record: dict[str, Any]) -> None:
            tunable.cpu().save(folder)
            setup.vocabulary.save(folder / "vocabulary.json")
            # A path on this machine would mean nothing once the folder is moved.
            settings = {**recipe.model_dump(mode="json"), "pretrained": origin_title(setup.origin)}
            description = {
                "recipe": settings,
                "tokenisation": tokenisation.model_dump(mode="json"),
                "view": describe_view(view),
                "origin": setup.origin,
                "training": {**record, **counts},
            }
            write_json(folder / "model.json", description)

        decoder_config = side_config(framing.config, "decoder")
        return Trainee(
            network=tunable,
            heads=prod(getattr(decoder_config, key, 1) for key in _HEAD_COUNTS),
            data=data,
            dev=dev,
            dev_sources=codec.encode_sources([source for source, _ in setup.dev_texts]),
            as_model=lambda: Model(codec, tunable.predictor()),
            save=save,
        )


def _pairs_that_fit(
    pairs: Iterable[TextPair], codec: PretrainedCodec, split: str
) -> tuple[Encoded, int]:
    """The pairs that fit the model's positions, as ids, and how many do not."""
    data, framing = Encoded.joined(_encoded_chunks(iter(pairs), codec)), codec.framing
    room = codec.room(data.source)
    fits = data.source.lengths <= (framing.source_positions or np.inf)
    if room is not None:
        fits &= data.target.lengths <= room
    if fits.all():
        return data, 0
    fitting = np.flatnonzero(fits)
    if not len(fitting):
        positions = framing.positions or framing.source_positions
        raise LengthlabError(f"no {split} pair fits the model's {positions} positions")
    if too_long := len(data) - len(fitting):
        message = "warning: %d of %d %s pairs are left out, as they pass the model's positions"
        logger.warning(message, too_long, len(data), split)
    return data.take(fitting), too_long


def _encoded_chunks(pairs: Iterator[TextPair], codec: PretrainedCodec) -> Iterator[Encoded]:
    while chunk := list(islice(pairs, _CHUNK_PAIRS)):
        sources = Sequences.of([codec.framing.source_ids(source) for source, _ in chunk])
        # Views have already run, so nothing needs the words' sizes.
        no_sizes = Sequences.of([[]] * len(chunk))
        yield Encoded(sources, codec.encode_targets([target for _, target in chunk]), no_sizes)


def _count_unknown(data: Encoded, codec: PretrainedCodec) -> int:
    """Warn of text that the tokeniser loses. Perplexity looks fine even if it is half of it."""
    count = int((codec.hold_unknown(data.source) | codec.hold_unknown(data.target)).sum())
    if count:
        message = "warning: %d of %d training pairs hold text that the tokeniser cannot encode"
        logger.warning(message, count, len(data))
    return count
