"""The size of a run, before any of its data is at hand."""

from collections.abc import Collection, Iterator, Sequence
from math import ceil
from pathlib import Path

from lengthlab.config.parts import EditingPart, GeneratedPart, Part, Remote
from lengthlab.corpus.generated import bucket_sizes
from lengthlab.pipeline.changes import retraining_notes
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.decode import Decode
from lengthlab.stages.train import TrainedModel
from lengthlab.store.artifact import Artifact

# Training and test pairs of the built-in downloads; any other download is taken to be IWSLT's size.
_KNOWN_PAIRS = {
    "multi30k": {"train": 29_000, "test": 1_000},
    "iwslt17": {"train": 220_000, "test": 8_300},
    "czeng20": {"train": 61_000_000, "test": 9_400},
}
# For sentences of about 20 pieces.
_TEXT_BYTES_A_PAIR = 200
_ARRAY_BYTES_A_PAIR = 260
_BYTES_AN_OUTPUT = 50
_ALPHABET = 300  # the pieces that are no merge


def describe(plan: Plan, reusable: Collection[str] = ()) -> str:
    """What a run prints first: what is left to do, and a rough size on disk."""
    decodes = plan.decodes
    disk = {
        "corpora": sum(_corpus_bytes(plan, corpus) for corpus in plan.trained_corpora),
        "models": sum(map(_model_bytes, plan.models)),
        "decodes": sum(_BYTES_AN_OUTPUT * _outputs(decode) for decode in decodes),
    }
    sizes = ", ".join(f"{name} {_size(size)}" for name, size in disk.items())
    first_line = (
        f"Plan for {plan.root}: {_count(plan.models, 'models', reusable)}, "
        f"{_count(decodes, 'decodes', reusable)}; "
        f"roughly {_size(sum(disk.values()))} on disk ({sizes})"
    )
    if plan.fetched:
        first_line += ", and a copy of each pretrained or fine-tuned model"
    lines = [first_line]
    if idle := sorted(set(plan.config.studies) - set(plan.config.active_studies)):
        lines.append(f"Left out, as `run` does not list them: {', '.join(idle)}")
    for name, corpus in plan.corpora.items():
        lines += [f"In {name}, {doubt}." for doubt in corpus.settings.doubts()]
    return "\n".join([*lines, *retraining_notes(plan, reusable), *_shared_files(plan)])


def _shared_files(plan: Plan) -> Iterator[str]:
    """Warn of a view or loss that shares its file, as an edit reruns all that a file defines."""
    for plugin in plan.plugins_used():
        neighbours = (other for other in plan.plugins if other.path == plugin.path)
        light = [other for other in neighbours if other.role in ("measure", "decoder")]
        if light and plugin.role in ("view", "loss"):
            yield (
                f"warning: the {plugin.role} {plugin.name} shares {plugin.path} with the "
                f"{light[0].role} {light[0].name}, so an edit to that would train its models "
                f"again; move {light[0].name} to another file"
                + ("." if plugin.is_sliced else " before you train, as that is an edit too.")
            )


def _count(artifacts: Sequence[Artifact], title: str, reusable: Collection[str]) -> str:
    missing = [artifact for artifact in artifacts if not artifact.is_done]
    copies = sum(str(artifact.folder) in reusable for artifact in missing)
    to_copy = f", {copies:,} to copy from under another name" if copies else ""
    return f"{len(artifacts):,} {title} ({len(missing) - copies:,} to do{to_copy})"


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _model_bytes(model: TrainedModel) -> int:
    """Four bytes for each weight, and as many for each of Adam's two moments."""
    pieces = model.corpus.settings.merges + _ALPHABET
    return model.kind.parameters(model.recipe, pieces) * (12 if model.stores_optimiser else 4)


def _outputs(decode: Decode) -> int:
    decoder, sentences = decode.decoder, _pairs(decode.model.corpus, decode.test.split)
    sentences = ceil(sentences / decode.test.join)
    return decoder.outputs_per_sentence * min(sentences, decoder.limit or sentences)


def _corpus_bytes(plan: Plan, corpus: CorpusPlan) -> float:
    views = {model.data.name: model.view for model in plan.models if model.corpus is corpus}
    buckets = sum(view.kind in ("bucket", "joined") for view in views.values())
    # The text as read, cleaned and tokenised; the arrays in shards, and for each view.
    arrays = 1 + len(views) - buckets + buckets / 6
    return _pairs(corpus, "train") * (3 * _TEXT_BYTES_A_PAIR + arrays * _ARRAY_BYTES_A_PAIR)


def _pairs(corpus: CorpusPlan, split: str) -> int:
    definition = corpus.text[split].definition
    family = (corpus.settings.base or "").split("-")[0]
    known = _KNOWN_PAIRS.get(family, _KNOWN_PAIRS["iwslt17"])
    downloaded = known["train"] if split == "train" else known["test"]
    sizes = [(_part_pairs(part, split) or downloaded, part.limit) for part in definition.parts]
    total = sum(min(size, limit or size) for size, limit in sizes)
    return min(total, definition.limit or total)


def _part_pairs(part: Part, split: str) -> int | None:
    if isinstance(part, GeneratedPart):
        return part.generated
    if isinstance(part, EditingPart):
        return len(part.editing) * (
            part.train_size if split == "train" else sum(bucket_sizes(part))
        )
    places = list(part.locations().values())
    if not places or hasattr(part, "iwslt") or any(isinstance(place, Remote) for place in places):
        return None
    files = [Path(str(place)).expanduser() for place in places]
    packed = (".gz", ".bz2", ".xz", ".zst")
    size = sum(file.stat().st_size * (3 if file.suffix in packed else 1) for file in files)
    return 1 + size // _TEXT_BYTES_A_PAIR
