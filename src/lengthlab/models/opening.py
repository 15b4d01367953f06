"""Where a model's files are, and how each kind of model is opened from them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lengthlab.config.corpora import Tokenisation
from lengthlab.corpus.views.stored import restore_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.errors import LengthlabError
from lengthlab.models.interface import Codec, Model, Predictor
from lengthlab.models.subwords import SubwordCodec
from lengthlab.storage import read_json

BASELINES = ("truth", "unigram")


@dataclass(frozen=True)
class ModelFiles:
    """Plain data, so that a run's manifest can hold it. Paths start from the run's folder."""

    kind: str
    folder: str  # of the weights, or of a baseline's training pairs
    vocabulary: str
    tokenisation: dict[str, Any]
    view: dict[str, Any]

    def output_codec(self, root: Path) -> Codec:
        """Enough to turn outputs into text. It needs neither torch nor a plug-in."""
        return SubwordCodec(
            Vocabulary.load(root / self.vocabulary), Tokenisation(**self.tokenisation)
        )

    def open(
        self, root: Path, device: str = "cpu", precision: str = "float32", trust_code: bool = False
    ) -> Model:
        """The model, ready to decode and score. The baselines always run on the CPU."""
        view = restore_view(self.view, trust_code)
        vocabulary = Vocabulary.load(root / self.vocabulary)
        codec = SubwordCodec(vocabulary, Tokenisation(**self.tokenisation), view)
        return Model(codec, _PREDICTORS[self.kind](root / self.folder, codec, device, precision))


def read_description(folder: Path) -> dict[str, Any]:
    """A trained model's model.json."""
    if not (folder / "model.json").is_file():
        raise LengthlabError(f"{folder} is not a model's folder: it has no model.json")
    description = read_json(folder / "model.json")
    if gap := description.get("gap"):
        raise LengthlabError(f"{folder} was not trained: {gap}")
    return description


def open_folder(folder: Path, device: str, trust_code: bool = False) -> Model:
    """A trained model from its folder alone."""
    stored = read_description(folder)
    files = ModelFiles(
        "transformer", ".", "vocabulary.json", stored["tokenisation"], stored["view"]
    )
    return files.open(folder, device, trust_code=trust_code)


# Each imports torch only when it is called.
def _transformer(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    import torch

    from lengthlab.models.transformer.predictor import TransformerPredictor
    from lengthlab.models.transformer.stored import load_transformer

    transformer = load_transformer(folder, codec).to(device)
    return TransformerPredictor(transformer, getattr(torch, precision))


def _truth(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    from lengthlab.models.baselines.truth import TruePredictor

    return TruePredictor.reading_as(codec)


def _unigram(folder: Path, codec: SubwordCodec, device: str, precision: str) -> Predictor:
    from lengthlab.models.baselines.unigram import UnigramPredictor

    return UnigramPredictor(codec.vocabulary, read_json(folder / "summary.json")["pairs"])


_PREDICTORS: dict[str, Callable[[Path, SubwordCodec, str, str], Predictor]] = {
    "transformer": _transformer,
    "truth": _truth,
    "unigram": _unigram,
}
