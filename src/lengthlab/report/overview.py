"""What a run has in common across its studies: corpora, models and learning curves."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lengthlab.corpus.encoded import Encoded
from lengthlab.corpus.pairs import REASONS
from lengthlab.report.figures import Figure, Panel
from lengthlab.report.tables import Table
from lengthlab.results.scores import Key
from lengthlab.stages.corpus import CorpusPlan
from lengthlab.stages.fetch import Fetched
from lengthlab.stages.train import TrainedModel
from lengthlab.storage import read_json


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
        pd.DataFrame(
            row for each in corpora if each.name in trained_on for row in _corpus_rows(each)
        ),
    )
    yield Table(
        "models",
        "Every trained model: the setting that stopped it, and the update whose weights were kept",
        pd.DataFrame(map(_model, models)).convert_dtypes(),
    )
    origins = [{"recipe": name, **each.origin()} for name, each in fetched.items()]
    yield Table(
        "pretrained",
        "Each pretrained model: its name and revision on the hub, or its folder and hash",
        pd.DataFrame(origins).fillna(""),
    )
    rows = [(corpus, *each) for corpus, own in signatures.items() for each in own.items()]
    yield Table(
        "signatures",
        "sacreBLEU's signatures",
        pd.DataFrame(rows, columns=["corpus", "metric", "signature"]),
    )


def _corpus_rows(corpus: CorpusPlan) -> Iterator[dict[str, Any]]:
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


def _model(model: TrainedModel) -> dict[str, Any]:
    description = read_json(model.folder / "model.json")
    training = description.get("training", {})
    shown = ("parameters", "updates", "stopped_by", "kept_update", "epochs", "seconds")
    platforms = training.get("platforms") or [training]
    return {
        "model": model.name,
        **{key: training.get(key) for key in shown},
        **{
            key: ", then ".join(
                name for name, _ in groupby(each.get(key, "") for each in platforms)
            )
            for key in ("device", "precision")
        },
        "gap": description.get("gap", ""),
    }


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
    several_recipes = frame["recipe"].nunique() > 1
    colour = "recipe" if several_recipes and frame["view"].nunique() == 1 else "view"

    def panel(corpus: str, column: str, y_title: str) -> Panel:
        def draw(ax: Axes) -> None:
            rows = frame[frame["corpus"] == corpus].dropna(subset=column)
            # A model with one dev check has no line, so its marker must tell its recipe.
            marks: dict[str, Any] = {"markers": True} if several_recipes else {"marker": "o"}
            sns.lineplot(
                rows,
                x="step",
                y=column,
                hue=colour,
                style="recipe" if several_recipes else None,
                units="model",
                estimator=None,
                markersize=4,
                linewidth=0.9,
                ax=ax,
                **(marks if column == "dev_perplexity" else {}),
            )
            ax.set(title=titles[corpus], xlabel="Updates", ylabel=y_title)

        return draw

    rows = [
        [
            panel(corpus, "train_loss", "Training loss (nats a token)"),
            panel(corpus, "dev_perplexity", "Dev perplexity"),
        ]
        for corpus in titles
    ]
    return Figure("learning-curves", caption, rows)
