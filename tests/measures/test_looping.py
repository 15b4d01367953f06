import json
import random
import re
from itertools import product

import numpy as np
import pytest

from lengthlab import analyze
from lengthlab.analysis.measuring import tokeniser_for
from lengthlab.analysis.report import analysis_page, analysis_text
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.sequences import Sequences, numbered
from lengthlab.corpus.vocabulary import CONTINUES, SIDES, Vocabulary
from lengthlab.decoders.outputs import Hypothesis, OutputChunk
from lengthlab.decoders.sample import Sample
from lengthlab.measures import repeats
from lengthlab.measures.interface import Outputs, Sentence
from lengthlab.measures.looping import loop_growth
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.measures.repeats import find_loop
from lengthlab.models.codecs import SubwordCodec

MEASURES = Measures()
PLACES = ["church", "mill", "inn", "well", "bridge", "school", "gate", "wall", "tower", "park"]


@pytest.mark.parametrize(
    ("before", "turn", "copies", "after"),
    [
        ("We went ", "to the shop and back ", 3, "at last, and slept."),
        ("Good. ", "It is late. ", 5, ""),
        ("She laughed ", "ha", 300, ""),
        ("It is n", "o", 40, " good"),
        ("It costs 1", "0", 60, ""),
        ("Stop", "!", 50, ""),
        ("The end", ".", 50, ""),
        ("他说", "我不知道", 6, "。"),
        ("", "ขอบคุณครับ", 5, ""),
        ("वह ", "नमस्ते", 8, ""),
        ("قال ", "لا أعرف ", 5, ""),
        ("try: ", "total = add(total, step); ", 8, ""),
    ],
)
def test_an_exact_loop_starts_at_its_second_turn(before, turn, copies, after):
    loop = find_loop((before + turn * copies + after).strip())
    end = len((before + turn * copies).strip())
    assert loop == (len(before + turn), end, turn.strip(), 0)


@pytest.mark.parametrize(
    "items",
    [
        [f"{number}. Luna" for number in range(1, 15)],
        [f"{number}. {PLACES[number % 3]}" for number in range(1, 14)],
        [f"| {year} | 340 |" for year in range(2001, 2020)],
        [f"Step {number}: stir the flour in well." for number in (1, 2, 3, 5, 8, 9, 11, 15)],
        [f"The town also has a very old {place}." for place in PLACES],
        ["ha" * count + "h" for count in (3, 1, 4, 2, 5)] * 4,
    ],
)
def test_a_near_loop_is_found_within_its_first_turns(items):
    opening = "Here is what you asked for: "
    loop = find_loop(opening + " ".join(items) + " That is all that I know about it.")
    assert len(opening + items[0]) <= loop.start <= len(opening + " ".join(items[:5])) + 1


@pytest.mark.parametrize(
    "text",
    [
        "",
        "No, no, no, no! It was very, very, very cold.",
        "Haha, a banana costs 1000000 in Mississippi. Nooooooo!",
        "We shall fight on the beaches, we shall fight in the fields, we shall fight in the hills.",
        " ".join(f"{number}. The {place}" for number, place in enumerate(PLACES, 1)),
        ", ".join(map(str, range(100))),
        "| Place | Open | |---|---| " + " ".join(f"| {place} | yes |" for place in PLACES),
        " ".join(f"self.{place} = kwargs.get('{place}', None)" for place in PLACES),
        "1. A 2. A 3. A 4. A 5. C 6. B",
        " ".join(f"INIT({number})," for number in range(30)),
        f"Contents {'=' * 79} Preface {'.' * 60} 3",
    ],
)
def test_what_people_write_is_no_loop(text):
    assert find_loop(text) is None


def test_a_loop_that_lasts_to_the_end_needs_less():
    turn = "the old man walked down to the river at dawn, "
    sentences = " ".join(f"The town also has a very old {place}." for place in PLACES[:7])
    for text in (turn * 2 + "the old man wal", sentences):
        assert find_loop(text) and not find_loop(f"{text} Then all of us went home to bed.")


def has_exact_loop(words):
    """By brute force: three turns with eight words repeated, or four with five.

    Three words are enough of a third turn that is cut short by the end, or by the last word.
    """
    for start, period in product(range(len(words)), range(1, len(words))):
        end = start + period
        while end < len(words) and words[end] == words[end - period]:
            end += 1
        repeated = end - start - period
        if end >= len(words) - 1 and repeated >= max(period + 3, 8):
            return True
        if repeated >= max(2 * period, 8) or repeated >= max(3 * period, 5):
            return True
    return False


def test_it_agrees_with_brute_force_on_short_prose():
    draws, verdicts = random.Random(0), []
    for _ in range(1_000):
        turn = draws.choices(PLACES, k=draws.randint(1, 5))
        words = (turn * 9)[: draws.randint(3, 17)]
        words = [*draws.choices(PLACES, k=3), *words, *draws.choices(PLACES, k=draws.randint(0, 3))]
        verdicts.append(has_exact_loop(words))
        assert bool(find_loop(" ".join(words))) == verdicts[-1], words
    assert 0.2 < np.mean(verdicts) < 0.8


@pytest.mark.parametrize("size", [1_000, 8_000])
def test_units_are_compared_only_a_few_times_each(size):
    """The Fibonacci word has repeats of every period, and the other is one long run."""
    shorter, fibonacci = "b", "a"
    while len(fibonacci) < size:
        shorter, fibonacci = fibonacci, fibonacci + shorter
    for letters in (fibonacci[:size], "a" * size):
        compared = []

        def follows(old, new, compared=compared):
            compared.append(old)
            return old == new

        units = list(repeats._units(" ".join(letters)))
        assert list(repeats._runs(units, repeats._periods(letters), follows, 1))
        assert len(compared) <= 8 * size


@pytest.mark.parametrize("language", ["en", "fr", "ja", "zh"])
def test_the_prefilter_loses_no_loop(language):
    draws = random.Random(1)
    parts = [
        "ha",
        "Ha",
        "the ",
        "cat ",
        "l'eau ",
        "-",
        ". ",
        ",",
        "!",
        "猫",
        "が",
        "{n}",
        "{n}. ",
        " ",
    ]

    def random_text():
        before, turn = ("".join(draws.choices(parts, k=draws.randint(1, 4))) for _ in range(2))
        turns = (turn.format(n=number) for number in range(draws.choice((1, 2, 3, 6, 12, 60))))
        return " ".join((before.format(n=7) + "".join(turns)).split())

    texts = [random_text() for _ in range(400)]
    words = list(map(tokeniser_for(language).counted_words, texts))
    outputs = Outputs.one_each([Sentence("", "", [])] * len(texts), language, texts, words)
    expected = {row: loop for row, text in enumerate(texts) if (loop := find_loop(text))}
    assert outputs.loops == expected and 50 < len(expected) < 350


def test_only_outputs_that_repeat_are_detokenised():
    texts = ["the old mill", "", "ha" * 30, "the mill by the mill", "go " * 9]
    words, asked = [text.split() for text in texts], []
    ids = numbered(words)

    def text(row):
        asked.append(row)
        return texts[row]

    rows, unspelled = np.arange(5), Sequences(ids.values, ids.offsets)
    outputs = Outputs([], "en", text, words.__getitem__, unspelled, rows, np.ones(5))
    assert list(outputs.loops) == asked == [2, 4]


def test_shares_and_starts_count_each_draw_and_see_inside_a_word_of_pieces():
    pieces = ["</s>", "<unk>", "a", "b", f"h{CONTINUES}", f"a{CONTINUES}", f"ha{CONTINUES}"]
    counts, merges = {side: [1] * 7 for side in SIDES}, {side: [] for side in SIDES}
    codec = SubwordCodec(
        Vocabulary(pieces, counts, merges, True, True),
        Tokenisation(source="xx", target="yy", tokeniser="spaces"),
    )
    laugh = (3, 2, 3, 3, *(6, 4, 5, 6, 6, 4, 5) * 3)  # b a b b hahaha..., spelled in two ways
    decoded = [
        (0, [Hypothesis((2, 3), -1.0, draws=3), Hypothesis(laugh, -1.0, capped=True)]),
        (1, [Hypothesis((2,) * 9, -1.0, draws=4)]),
    ]
    test = [Sentence("", "a", ["a"])] * 2
    chunks = [OutputChunk.of(decoded)]
    statistics, _ = decode_statistics(chunks, Sample(count=4), codec, MEASURES, test, "en")
    scores = MEASURES.scores(statistics)
    assert (scores["looping"], scores["capped_loops"]) == (5 / 8, 1)
    assert scores["loop_start"] == pytest.approx((5 + 4 * 2) / 5)
    assert loop_growth(statistics) == {2: 4 / 8, 4: 4 / 8, 8: 5 / 8}


def test_analyze_says_where_each_loop_starts():
    outputs = ["She laughed " + "ha" * 300, "The dog runs.", "So we ran, " + "<b>go</b> " * 30]
    references = ["She laughed and then she left the room.", "The dog runs.", "So we ran."]
    result = json.loads(json.dumps(analyze(outputs, references, "en"), allow_nan=False))
    assert (result["looping"], result["reference"]["looping"]) == (2 / 3, 0)
    assert result["loops"] == [
        {"line": 1, "start": 3, "repeats": "ha"},
        {"line": 3, "start": 13, "repeats": "<b>go</b>"},
    ]
    growth = {point["length"]: point["looping"] for point in result["loop_growth"]}
    assert growth == {2: 0, 4: 1 / 3, 8: 1 / 3, 16: 2 / 3}
    assert result["worst"]["cut_short"] == []

    named = {"systems": {"mine": result}, **result}
    text, page = analysis_text(named), analysis_page(named)
    assert re.search(r"start +3\n +repeats +ha\n", text) and re.search(r"16 +0.667", text)
    assert "begun to loop" in page and "&lt;b&gt;go" in page and "<b>go" not in page
