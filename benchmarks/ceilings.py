"""The ceiling of each language in a folder of NTREX files, named like newstest2019.tur."""

import sys
from pathlib import Path

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.lines import file_lines, normalise
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.measures.quality import scorers

TRAINING_LINES = 1_500


def ceiling(path: Path) -> float:
    """Spacing is learned from the first lines, and BLEU is measured on the rest."""
    settings = Tokenisation(source=path.suffix[1:], target=path.suffix[1:])
    texts = [normalise(line.text) for line in file_lines(path)]
    spacing = Tokeniser(settings, settings.target).spacing_in(texts[:TRAINING_LINES])
    tokeniser = Tokeniser(settings, settings.target, spacing)
    references = texts[TRAINING_LINES:]
    outputs = [tokeniser.text(tokeniser.words(text)) for text in references]
    return scorers(settings.target)["bleu"].corpus_score(outputs, [references]).score


if __name__ == "__main__":
    for file in sorted(Path(sys.argv[1]).glob("newstest2019.*")):
        print(file.suffix[1:], f"{ceiling(file):.2f}")
