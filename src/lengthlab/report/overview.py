"""The tables of a run's corpora and models, and the figure of its learning curves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import pandas as pd

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import REASONS
from lengthlab.report.figures import Figure
from lengthlab.report.tables import Row, Table
from lengthlab.results.scores import Key
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_TITLES = {"train_loss": "Training loss (nats a token)", "dev_perplexity": "Dev perplexity"}


def tables(
    corpora: Sequence[CorpusPlan],
    models: Sequence[TrainedModel],
    fetched: Mapping[str, Fetched],
    signatures: Mapping[str, Mapping[str, str]],
) -> Iterator[Table]:
    """The tables of corpora, of models, and of sacreBLEU's signatures."""
    trained_on = {model.corpus.name for model in models}
    yield Table(
        "corpora",
        "Training pairs read, dropped and kept, with a row for each test set. "
        "Dev and test lines are never dropped.",
        [row for corpus in corpora if corpus.name in trained_on for row in _corpus_rows(corpus)],
    )
    yield Table(
        "models",
        "Every trained model: the setting that stopped it, and the update whose weights were kept",
        # Whole numbers stay whole, though a gap has none.
        pd.DataFrame(map(_model_row, models)).convert_dtypes(),
    )
    yield Table(
        "pretrained",
        "Each pretrained model: its name and revision on the hub, or its folder and hash",
        [{"recipe": recipe, **model.origin()} for recipe, model in fetched.items()],
    )
    yield Table(
        "signatures",
        "sacreBLEU's signatures",
        [
            {"corpus": corpus, "metric": metric, "signature": signature}
            for corpus, by_metric in signatures.items()
            for metric, signature in by_metric.items()
        ],
    )


def _corpus_rows(corpus: CorpusPlan) -> Iterator[Row]:
    counts = read_json(corpus.train.folder / "summary.json")["cleaning"]
    vocabulary = corpus.subwords.load()
    for name, test in corpus.tests.items():
        yield {
            "corpus": corpus.title,
            "read": counts["read"],
            **{f"dropped: {reason.replace('_', ' ')}": counts[reason] for reason in REASONS},
            "kept": counts["kept"],
            "dev": len(Encoded.open(corpus.dev.folder)),
            "test": len(Encoded.open(test.encoded.folder)),
            "test sources in training": len(test.seen_in_training()),
            "merges learned": len(vocabulary.merges["target"]),
            "pieces": len(vocabulary),
            "test set": name,
        }


def _model_row(model: TrainedModel) -> Row:
    description = read_json(model.folder / "model.json")
    training = description.get("training", {})
    row = {"model": model.name}
    for key in ("parameters", "updates", "stopped_by", "kept_update", "epochs", "seconds"):
        row[key] = training.get(key)
    # A training that was resumed may have run on several platforms.
    platforms = training.get("platforms") or [training]
    for key in ("device", "precision"):
        in_turn = groupby(platform.get(key, "") for platform in platforms)
        row[key] = ", then ".join(name for name, _ in in_turn)
    return row | {"gap": description.get("gap", "")}


def learning_curves(systems: Mapping[Key, TrainedModel]) -> Figure:
    """The training loss and dev perplexity of these systems' models, a row for each corpus."""
    caption = (
        "Learning curves, with a line for each model; lower is better. If its dev perplexity is "
        "still falling at the end, a model would gain from more training."
    )
    models = {model.name: (key, model) for key, model in systems.items()}
    curves = [
        pd.read_csv(model.folder / "curve.csv").assign(model=name, **key._asdict())
        for name, (key, model) in models.items()
        if (model.folder / "curve.csv").exists()  # A gap has none.
    ]
    if not curves:
        return Figure("learning-curves", caption, [])
    frame = pd.concat(curves)
    titles = {key.corpus: model.corpus.title for key, model in systems.items()}
    rows = [
        [partial(_draw_curves, frame, corpus, title, column) for column in _CURVE_TITLES]
        for corpus, title in titles.items()
    ]
    return Figure("learning-curves", caption, rows)


def _draw_curves(curves: pd.DataFrame, corpus: str, title: str, column: str, ax: Axes) -> None:
    import seaborn as sns

    several_recipes = curves["recipe"].nunique() > 1
    markers: dict[str, Any] = {}
    if column == "dev_perplexity":
        # A model with one dev check has no line, so its marker must tell its recipe.
        markers = {"markers": True} if several_recipes else {"marker": "o"}
    sns.lineplot(
        curves[curves["corpus"] == corpus].dropna(subset=column),
        x="step",
        y=column,
        hue="recipe" if several_recipes and curves["view"].nunique() == 1 else "view",
        style="recipe" if several_recipes else None,
        units="model",
        estimator=None,
        markersize=4,
        linewidth=0.9,
        ax=ax,
        **markers,
    )
    ax.set(title=title, xlabel="Updates", ylabel=_CURVE_TITLES[column])
