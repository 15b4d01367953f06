"""What a run prints first: its size, and which settings make a model train again."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from lengthlab.config.corpora import Corpus
from lengthlab.config.parts import EditingPart, EuroparlPart, GeneratedPart, Part, Remote
from lengthlab.corpus.pairs import in_joins
from lengthlab.decoders.splitting import split_sentences
from lengthlab.errors import LengthlabError
from lengthlab.migration.implied import implied_values
from lengthlab.pipeline.plan import Plan
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.decode import Decode
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.prepare import TrainingArrays
from lengthlab.stages.read import Prepared, Text
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json
from lengthlab.store.artifact import Artifact
from lengthlab.studies.probe.advice import Advice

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
        "decodes": sum(bytes_on_disk(plan, decode) for decode in decodes),
    }
    sizes = ", ".join(f"{name} {size_in_words(size)}" for name, size in disk.items())
    first_line = (
        f"Plan for {plan.root}: {_count(plan.models, 'models', reusable)}, "
        f"{_count(decodes, 'decodes', reusable)}; "
        f"roughly {size_in_words(sum(disk.values()))} on disk ({sizes})"
    )
    if plan.fetched:
        first_line += ", and a copy of each pretrained or fine-tuned model"
    lines = [first_line]
    if idle := sorted(set(plan.config.studies) - set(plan.config.active_studies)):
        lines.append(f"Left out, as `run` does not list them: {', '.join(idle)}")
    for name, corpus in plan.corpora.items():
        lines += [f"In {name}, {doubt}." for doubt in corpus.settings.doubts()]
    lines += [*request_notes(plan, reusable), *retraining_notes(plan, reusable)]
    return "\n".join([*lines, *_shared_files(plan)])


def request_notes(plan: Plan, reusable: Collection[str] = ()) -> Iterator[str]:
    """For each served model, how many requests the run is to send it."""
    requests: dict[str, int] = defaultdict(int)
    for_advice: dict[str, int] = defaultdict(int)
    unread = set()  # the recipes whose test text is yet to be downloaded
    for artifact in plan.results:
        decode = artifact.decode if isinstance(artifact, Advice) else artifact
        if not (isinstance(decode, Decode) and decode.model.kind.sends_requests):
            continue
        if artifact.is_done or str(artifact.folder) in reusable:
            continue
        recipe, pairs = decode.model.recipe_name, decode.test.text.preview()
        if pairs is None:
            unread.add(recipe)
            requests[recipe] += _outputs(decode)
            continue
        inputs = list(in_joins(pairs, decode.test.join))[: decode.decoder.limit]
        language = decode.test.corpus.settings.languages[0]
        parts = np.array([len(split_sentences(source, language)) for source, _ in inputs])
        if isinstance(artifact, Advice):
            for_advice[recipe] += artifact.most_requests(parts)
        else:
            outputs = int(parts.sum()) if decode.decoder.splits_sources else len(inputs)
            requests[recipe] += outputs * decode.decoder.outputs_per_sentence
    for recipe in sorted({*requests, *for_advice}):
        total = requests[recipe] + for_advice[recipe]
        count = f"{'roughly' if recipe in unread else 'at most'} {total:,} requests"
        if for_advice[recipe]:
            count += f", of which up to {for_advice[recipe]:,} are for the advice"
        yield f"The server of {recipe} will get {count}. What it has answered is not asked again."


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


def size_in_words(size: float) -> str:
    """Bytes, as in `1.5 GB`."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def bytes_on_disk(plan: Plan, artifact: Artifact) -> int:
    """A rough size. A corpus's training arrays stand for all of its stages."""
    if isinstance(artifact, Decode):
        return _BYTES_AN_OUTPUT * _outputs(artifact)
    if isinstance(artifact, TrainedModel):
        return _model_bytes(artifact) + _pretrained_bytes(artifact.fetched)
    if isinstance(artifact, TrainingArrays):
        return round(_corpus_bytes(plan, plan.corpora[artifact.corpus.name]))
    return _pretrained_bytes(artifact) if isinstance(artifact, Fetched) else 0


def checkpoint_bytes(model: TrainedModel) -> int:
    """The weights, the best weights so far, and Adam's two moments."""
    return 4 * (_weight_bytes(model) + _pretrained_bytes(model.fetched))


def _pretrained_bytes(fetched: Fetched | None) -> int:
    """Of a model on the hub, nothing is known until it is fetched."""
    if fetched is None or not (fetched.is_finished or fetched.digest):
        return 0
    folder = fetched.folder if fetched.is_finished else Path(fetched.recipe.pretrained).expanduser()
    sizes = (
        sum(file.stat().st_size for file in folder.glob(weights))
        for weights in ("*.safetensors", "*.bin")
    )
    return next(filter(None, sizes), 0)


def _weight_bytes(model: TrainedModel) -> int:
    pieces = model.corpus.settings.merges + _ALPHABET
    return 4 * model.kind.parameters(model.recipe, pieces)


def _model_bytes(model: TrainedModel) -> int:
    """The weights, and perhaps Adam's two moments."""
    return _weight_bytes(model) * (3 if model.stores_optimiser else 1)


def _outputs(decode: Decode) -> int:
    return decode.decoder.outputs_per_sentence * sentence_count(decode)


def sentence_count(decode: Decode) -> int:
    """Roughly how many inputs it decodes."""
    sentences = ceil(_pairs(decode.model.corpus, decode.test.split) / decode.test.join)
    return min(sentences, decode.decoder.limit or sentences)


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
    sizes = [(_part_pairs(part) or downloaded, part.limit) for part in definition.parts]
    total = sum(min(size, limit or size) for size, limit in sizes)
    return min(total, definition.limit or total)


def _part_pairs(part: Part) -> int | None:
    if isinstance(part, GeneratedPart):
        return part.generated
    if isinstance(part, EditingPart):
        return len(part.editing) * sum(map(part.size, part.buckets))
    if isinstance(part, EuroparlPart):
        return part.sizes[part.split]
    places = list(part.locations().values())
    if not places or hasattr(part, "iwslt") or any(isinstance(place, Remote) for place in places):
        return None
    files = [Path(str(place)).expanduser() for place in places]
    packed = (".gz", ".bz2", ".xz", ".zst")
    size = sum(file.stat().st_size * (3 if file.suffix in packed else 1) for file in files)
    return 1 + size // _TEXT_BYTES_A_PAIR


_FINGERPRINT = "[0-9a-f]" * 12
# The changes that are not those of a setting.
_CAUSES = {
    "packing": "joins now keep most of their text",
    "fine_tuning": "fine-tuning now updates all the weights",
    "plugin": "a plug-in's file, data or packages changed",
    "version": "lengthlab has corrected this stage",
    "code_version": "lengthlab has corrected its code",
}
# These follow from other settings.
_DERIVED = ("of", "spacing", "shard", "shards")


def retraining_notes(plan: Plan, reusable: Collection[str]) -> Iterator[str]:
    """Lines for the console, if a model is to be trained whose name has been trained before."""
    left = [model for model in plan.models if not (model.is_done or str(model.folder) in reusable)]
    again = [model for model in left if _earlier(model, plan) or _earlier_checkpoint(model, plan)]
    if not again:
        return
    owners: dict[str, set[str]] = defaultdict(set)  # of each change
    for artifact in _unfinished_sources(again):
        for change in _changes(artifact, plan):
            owners[change].add(_owner(artifact))
    yield f"Models that train again: {len(again):,}. The old ones stay on disk. What changed:"
    for change, names in sorted(owners.items()):
        yield f"- In {', '.join(sorted(names))}: {change}."
    yield (
        "To undo the change of a setting, write its old value in the config. "
        "After an upgrade, lengthlab's CHANGELOG.md lists the defaults that changed."
    )


def _others(artifact: Artifact, stage: str, plan: Plan) -> list[Path]:
    """The folders that differ from its own in the fingerprint alone, and that no plan here uses."""
    parent = artifact.root / stage
    if not parent.is_dir():  # Otherwise glob would first compile a pattern for each model.
        return []
    folders = parent.glob(f"{artifact.label}_{_FINGERPRINT}")
    return [
        folder
        for folder in folders
        if artifact.root / artifact.stage / folder.name not in plan.artifacts
    ]


def _earlier(artifact: Artifact, plan: Plan) -> Path | None:
    """The settings.json of the newest folder that differs from its own in the fingerprint alone."""
    files = (folder / "settings.json" for folder in _others(artifact, artifact.stage, plan))
    return max(filter(Path.is_file, files), key=lambda file: file.stat().st_mtime, default=None)


def _earlier_checkpoint(model: TrainedModel, plan: Plan) -> bool:
    others = (folder for folder in _others(model, "resume", plan) if folder != model.resume_folder)
    return any(any(folder.glob("checkpoint.*")) for folder in others)


def _unfinished_sources(models: list[TrainedModel]) -> list[Artifact]:
    """These models, and all that must be made before them."""
    unfinished: dict[Path, Artifact] = {}
    waiting: list[Artifact] = [*models]
    while waiting:
        artifact = waiting.pop()
        if artifact.folder not in unfinished and not artifact.is_finished:
            unfinished[artifact.folder] = artifact
            waiting += artifact.needs()
    return list(unfinished.values())


def _owner(artifact: Artifact) -> str:
    if isinstance(artifact, TrainedModel):
        return f"the recipe {artifact.recipe_name}"
    if isinstance(artifact, Prepared):
        return f"the corpus {artifact.corpus.name}"
    return artifact.label


def _changes(artifact: Artifact, plan: Plan) -> Iterator[str]:
    implied = implied_values(Corpus)
    if isinstance(artifact, TrainedModel):
        implied |= implied_values(type(artifact.recipe)) | implied_values(type(artifact.loss))
    elif isinstance(artifact, Text):
        for part in artifact.definition.parts:
            implied |= implied_values(type(part))
    now = {"version": artifact.version, **artifact.settings()}
    if file := _earlier(artifact, plan):
        try:
            yield from _differences(read_json(file), now, implied, "")
        except LengthlabError:  # A damaged folder is no reason to stop.
            return
    elif isinstance(artifact, TrainedModel):
        # A checkpoint has no settings.json. These are the values that the user did not write.
        for key, value in artifact.recipe.defaults_from_written().items():
            yield f"{key} is {_shown(value)}, as it is not written"
        for key, value in artifact.loss.resolved().items():
            if key in implied and key not in artifact.loss.model_fields_set:
                yield f"{key} is {_shown(value)}, as it is not written"


def _differences(old: Any, new: Any, implied: Mapping[str, Any], key: str) -> Iterator[str]:
    """Such as `max_checks was 200, and is now null`, for each value that differs under `key`."""
    if old == new or key in _DERIVED:
        return
    if key in _CAUSES:
        yield _CAUSES[key]
    elif isinstance(old, dict) and isinstance(new, dict):
        for inner in sorted({*old, *new}):
            unnamed = implied.get(inner)
            yield from _differences(
                old.get(inner, unnamed), new.get(inner, unnamed), implied, inner
            )
    elif key == "parts" and len(old) == len(new):
        for old_part, new_part in zip(old, new, strict=True):
            yield from _differences(old_part, new_part, implied, "part")
    elif re.fullmatch("[0-9a-f]{64}", str(new)) or key in ("parts", "start_from", "pretrained"):
        yield f"the content of `{key}` changed"
    elif not re.fullmatch(_FINGERPRINT, str(new)):  # The folder that it names has its own changes.
        yield f"{key} was {_shown(old)}, and is now {_shown(new)}"


def _shown(value: Any) -> str:
    """A value as a config would give it."""
    return value if isinstance(value, str) else json.dumps(value)
