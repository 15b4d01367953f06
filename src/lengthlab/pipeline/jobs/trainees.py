"""Each kind of model, set up for the trainer: its weights, its pairs as ids, and its storing."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lengthlab.artifacts.fetched import start_pin, weights_digest
from lengthlab.artifacts.models import TrainedModel
from lengthlab.artifacts.preparation import DIGEST_CACHE
from lengthlab.config.recipes import PretrainedRecipe, Recipe
from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import TextPair, read_pairs
from lengthlab.corpus.sequences import Sequences
from lengthlab.corpus.spacing import Spacing
from lengthlab.corpus.views.full import describe_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Model
from lengthlab.models.opening import read_description
from lengthlab.models.pretrained.files import require_extra
from lengthlab.models.subwords import SubwordCodec
from lengthlab.models.trainable import Trainable
from lengthlab.models.transformer.network import Transformer
from lengthlab.models.transformer.predictor import TransformerPredictor
from lengthlab.models.transformer.stored import load_transformer, new_transformer, save_transformer
from lengthlab.models.transformer.warm_start import start_from
from lengthlab.storage import verify, write_json
from lengthlab.training.checkpoint import Checkpoint

if TYPE_CHECKING:
    from lengthlab.models.pretrained.codec import PretrainedCodec

logger = logging.getLogger(__name__)
_CHUNK_PAIRS = 20_000
_HEAD_COUNTS = ("num_hidden_layers", "num_attention_heads")  # in Transformers' configs


@dataclass(frozen=True)
class Trainee:
    """A model that is ready to train."""

    network: Trainable
    heads: int  # of attention, over all the layers of one side
    data: Encoded
    dev: Encoded  # for perplexity
    dev_sources: Sequences  # for BLEU: one for each dev line
    as_model: Callable[[], Model]  # to decode with the weights as they are now
    save: Callable[[Path, dict[str, Any]], None]  # into a folder, with the record of its training


def new_trainee(model: TrainedModel, recipe: Recipe, checkpoint: Checkpoint) -> Trainee:
    """Our Transformer, with random weights, its parent's, or those of a stored model."""
    corpus = model.corpus
    spacing = Spacing.load(Path(model.spacing.path)) if model.spacing else Spacing()
    codec = SubwordCodec(corpus.subwords.load(), corpus.settings.tokenisation, model.view, spacing)
    dev = model.view.held_out(read_pairs(Path(corpus.dev.words.path)), codec.vocabulary)
    # A path on this machine would mean nothing once the folder is moved.
    name = recipe.start_from and Path(recipe.start_from).name
    transformer = new_transformer(recipe.model_copy(update={"start_from": name}), codec)
    if model.parent:
        transformer.load_state_dict(load_transformer(model.parent.folder, codec).state_dict())
    elif recipe.start_from and not checkpoint.can_resume():  # That has all the weights.
        _warm_start(model, recipe.start_from, transformer, codec.vocabulary)
    return Trainee(
        network=transformer,
        heads=recipe.layers * recipe.heads,
        data=Encoded.open(model.data.folder),
        dev=dev,
        dev_sources=dev.source,
        as_model=lambda: Model(codec, TransformerPredictor(transformer)),
        save=lambda folder, record: save_transformer(folder, transformer.cpu(), codec, record),
    )


def _warm_start(
    model: TrainedModel, typed: str, transformer: Transformer, vocabulary: Vocabulary
) -> None:
    folder = Path(typed).expanduser()
    read_description(folder)  # The plan goes on without a lost folder, and training cannot.
    verify(folder)
    known = start_from(folder, transformer, vocabulary)
    if weights_digest(folder, DIGEST_CACHE) != model.start_digest:
        raise LengthlabError(f"{folder} changed during the run; run again")
    write_json(start_pin(typed), {"content": model.start_digest})
    if known < len(vocabulary):
        message = "warning: %s lacks %d of this corpus's %d pieces, whose embeddings start random"
        logger.warning(message, folder.name, len(vocabulary) - known, len(vocabulary))


def pretrained_trainee(model: TrainedModel, recipe: PretrainedRecipe) -> Trainee:
    """A pretrained model, or its tuned parent. It reads the view's pairs as they were typed."""
    require_extra()
    from lengthlab.models.pretrained.codec import PretrainedCodec
    from lengthlab.models.pretrained.opening import open_framing
    from lengthlab.models.pretrained.predictor import PretrainedPredictor
    from lengthlab.models.pretrained.tunable import Tunable

    start, corpus, trusted = model.parent or model.fetched, model.corpus, recipe.trust_remote_code
    assert start
    tokenisation, vocabulary = corpus.settings.tokenisation, corpus.subwords.load()
    framing = open_framing(start.folder, recipe.prompting, tokenisation, trusted)
    codec = PretrainedCodec(framing, tokenisation, model.view, vocabulary)
    tunable = Tunable(start.folder, framing, recipe)

    texts = model.view.training_texts(
        corpus.cleaned.pairs(), Encoded.open(corpus.train.folder), codec.tools
    )
    dev_texts = list(read_pairs(Path(corpus.text["dev"].path)))
    viewed_dev = ((model.view.source_text(one, codec.tools), two) for one, two in dev_texts)
    data, too_long = _encoded(texts, codec, "training")
    with_unknown = _count_unknown(data, codec)

    def save(folder: Path, record: dict[str, Any]) -> None:
        tunable.cpu().save(folder)
        vocabulary.save(folder / "vocabulary.json")
        assert model.fetched
        counts = {
            "pairs": len(data),
            "pairs_too_long": too_long,
            "pairs_with_unknown": with_unknown,
        }
        description = {
            # A path on this machine would mean nothing once the folder is moved.
            "recipe": {**recipe.model_dump(mode="json"), "pretrained": model.fetched.title()},
            "tokenisation": tokenisation.model_dump(mode="json"),
            "view": describe_view(model.view),
            "origin": model.fetched.origin(),
            "training": {**record, **counts},
        }
        write_json(folder / "model.json", description)

    return Trainee(
        network=tunable,
        heads=prod(getattr(framing.config, key, 1) for key in _HEAD_COUNTS),
        data=data,
        dev=_encoded(viewed_dev, codec, "dev")[0],
        dev_sources=codec.encode_sources([source for source, _ in dev_texts]),
        as_model=lambda: Model(codec, PretrainedPredictor(tunable.network, framing)),
        save=save,
    )


def _encoded(pairs: Iterable[TextPair], codec: "PretrainedCodec", what: str) -> tuple[Encoded, int]:
    """The pairs that fit the model's positions, and how many do not."""
    data = Encoded.joined(_chunks(iter(pairs), codec))
    if (room := codec.room(data.source)) is None:
        return data, 0
    fitting = np.flatnonzero(
        (data.target.lengths <= room) & (data.source.lengths <= codec.framing.positions)
    )
    if not len(fitting):
        raise LengthlabError(f"no {what} pair fits the model's {codec.framing.positions} positions")
    if too_long := len(data) - len(fitting):
        message = "warning: %d of %d %s pairs are left out, as they pass the model's positions"
        logger.warning(message, too_long, len(data), what)
    return data.take(fitting), too_long


def _count_unknown(data: Encoded, codec: "PretrainedCodec") -> int:
    """Perplexity looks fine even when the tokeniser has lost half the letters, so say it now."""
    count = int((codec.hold_unknown(data.source) | codec.hold_unknown(data.target)).sum())
    if count:
        message = "warning: %d of %d training pairs hold text that the tokeniser cannot encode"
        logger.warning(message, count, len(data))
    return count


def _chunks(pairs: Iterator[TextPair], codec: "PretrainedCodec") -> Iterator[Encoded]:
    while chunk := list(islice(pairs, _CHUNK_PAIRS)):
        sources = Sequences.of([codec.framing.source_ids(source) for source, _ in chunk])
        # Views have already run, so nothing needs the words' sizes.
        no_sizes = Sequences.of([[]] * len(chunk))
        yield Encoded(sources, codec.encode_targets([target for _, target in chunk]), no_sizes)
