"""What a reader must know before trusting a study's numbers."""

from collections.abc import Iterator

from lengthlab.report.exhibits import where
from lengthlab.studies.results import Results

_CAPPED_SHARE = 0.01


def caveats(results: Results) -> Iterator[str]:
    gaps = {(key.corpus, key.view): gap for key, gap in results.gaps.items()}
    for (corpus, view), gap in gaps.items():
        yield f"{corpus}, {view} is shown as a gap: {gap}."
    capped = where(results.scores, metric="capped", slice="all")
    if len(over := capped[capped["value"] > _CAPPED_SHARE]):
        worst = over.loc[over["value"].idxmax()]
        yield (
            f"{len(over)} of {len(capped)} decodes have over {_CAPPED_SHARE:.0%} of their outputs "
            f"cut off at max_length, so their lengths are too low. The worst is {worst['corpus']}, "
            f"{worst['view']}, {worst['recipe']}, {worst['decoder']}: {worst['value']:.0%}. "
            "See `capped` in scores.csv; a study's own max_length needs no new training."
        )
