"""What a run has in common across its studies: corpora, models and learning curves."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from lengthlab.artifacts.experiments import Model
from lengthlab.artifacts.preparation import Overlap
from lengthlab.corpus.cleaning import REASONS
from lengthlab.corpus.encoded import Encoded
from lengthlab.measures.statistics import signatures
from lengthlab.pipeline.plan import Plan
from lengthlab.report.exhibits import Figure, Panel, Table, corpus_title
from lengthlab.storage import read_json
from lengthlab.studies.design import Design


def tables(plan: Plan) -> Iterator[Table]:
    yield Table(
        "corpora",
        "Training pairs read, dropped and kept. Dev and test lines are never dropped.",
        pd.DataFrame(_corpora(plan)),
    )
    yield Table("models", "Every model", pd.DataFrame(map(_model, plan.models)).convert_dtypes())
    rows = [
        (name, metric, signature)
        for name, corpus in plan.corpora.items()
        for metric, signature in signatures(corpus.settings.target).items()
    ]
    yield Table(
        "signatures",
        "sacreBLEU's signatures",
        pd.DataFrame(rows, columns=["corpus", "metric", "signature"]),
    )


def _corpora(plan: Plan) -> Iterator[dict[str, Any]]:
    for corpus in plan.corpora.values():
        counts = read_json(corpus.train.folder / "summary.json")["cleaning"]
        vocabulary = corpus.subwords.load()
        yield {
            "corpus": corpus_title(corpus),
            "read": counts["read"],
            **{f"dropped: {reason.replace('_', ' ')}": counts[reason] for reason in REASONS},
            "kept": counts["kept"],
            "dev": len(Encoded.open(corpus.dev.folder)),
            "test": len(Encoded.open(corpus.test.folder)),
            "test sources in training": len(
                read_json(Overlap(corpus).folder / "overlap.json")["test_sentences"]
            ),
            "merges learned": len(vocabulary.merges["target"]),
            "pieces": len(vocabulary),
        }


def _model(model: Model) -> dict[str, Any]:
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


def learning_curves(design: Design[Any]) -> Figure:
    models = {
        score.decode.model.name: (key, score.decode.model) for key, score in design.systems.items()
    }
    curves = [
        pd.read_csv(model.folder / "curve.csv").assign(model=name, **key._asdict())
        for name, (key, model) in models.items()
        if isinstance(model, Model) and (model.folder / "curve.csv").exists()
    ]
    frame = pd.concat(curves)
    several_recipes = frame["recipe"].nunique() > 1
    colour = "recipe" if several_recipes and frame["view"].nunique() == 1 else "view"

    def panel(corpus: str, column: str, y_title: str) -> Panel:
        def draw(ax: Axes) -> None:
            rows = frame[frame["corpus"] == corpus].dropna(subset=column)
            marker = "o" if column == "dev_perplexity" else None
            sns.lineplot(
                rows,
                x="step",
                y=column,
                hue=colour,
                style="recipe" if several_recipes else None,
                units="model",
                estimator=None,
                marker=marker,
                markersize=3,
                linewidth=0.9,
                ax=ax,
            )
            ax.set(title=corpus_title(design.corpora[corpus]), xlabel="Updates", ylabel=y_title)

        return draw

    rows = [
        [
            panel(corpus, "train_loss", "Training loss (nats a token)"),
            panel(corpus, "dev_perplexity", "Dev perplexity"),
        ]
        for corpus in design.corpora
    ]
    return Figure("learning-curves", "Learning curves, a line for each model", rows)
