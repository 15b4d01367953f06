import random
import unicodedata

import pytest
from sacremoses import MosesTokenizer
from support.project import REPOSITORY

from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.lines import file_lines, normalise
from lengthlab.corpus.spacing import Spacing
from lengthlab.corpus.tokeniser import Tokeniser
from lengthlab.corpus.views.interface import TextTools
from lengthlab.corpus.views.prefix import Prefix


def tokeniser(language, training=(), **settings):
    settings = Tokenisation(source=language, target=language, **settings)
    spacing = Tokeniser(settings, settings.target).spacing_in(training)
    return Tokeniser(settings, settings.target, spacing)


def case(name):
    [path] = (REPOSITORY / "tests/cases" / name).glob("ref.*")
    return path.suffix[1:], [normalise(line.text) for line in file_lines(path)]


CASES = {  # and the words in each, by hand
    "inner-apostrophe": 20,
    "curly-apostrophe": 30,
    "curly-quotes": 30,
    "native-punctuation": 14,
    "joiners": 14,
    "combining-marks": 15,
}


@pytest.mark.parametrize(("name", "count"), CASES.items())
def test_a_perfect_model_gives_back_the_lines_even_with_no_spacing_learned(name, count):
    language, lines = case(name)
    cutter = tokeniser(language)
    assert [cutter.text(cutter.words(line)) for line in lines] == lines
    assert sum(len(cutter.words(line)) for line in lines) == count
    assert sum(len(cutter.counted_words(line)) for line in lines) == count


@pytest.mark.parametrize("name", CASES)
def test_the_first_rules_cut_as_moses_does_and_still_give_back_the_lines(name):
    language, lines = case(name)
    cutter, moses = tokeniser(language, lines, word_rules=1), MosesTokenizer(language)
    for line in lines:
        assert cutter.words(line) == cutter.counted_words(line)
        assert cutter.words(line) == moses.tokenize(line, escape=False)
        assert cutter.text(cutter.words(line)) == line


@pytest.mark.parametrize("language", ["en", "de", "cs"])
def test_our_models_keep_moses_tokens_in_the_papers_languages(language):
    text = "It’s <unk>, e\u0323\u0300 and a\u200cb."
    assert tokeniser(language).words(text) == MosesTokenizer(language).tokenize(text, escape=False)
    assert tokeniser(language).counted_words(text)[-4:] == ["e\u0323\u0300", "and", "a\u200cb", "."]


LETTERS = {
    "en": "abcdefgh",
    "de": "abcäöüß",
    "fr": "abcéèç",
    "tr": "abcğışü",
    "ru": ["б", "д", "о", "о\u0301", "я"],
    "yo": ["b", "ẹ\u0301", "ọ\u0300", "ṣ", "à"],
    "fa": ["م", "ی", "ک", "ت\u200cه", "بَ"],
    "hi": ["क", "रो", "ज़", "स्कू", "में", "क्\u200dष"],
    "am": "ሰላምነው",
    "ko": "나는학교에",
    "zh": "我们喜欢学校",
    "ja": "私は本をカード",
    "th": ["ก", "น้ำ", "ที่", "เ", "ฉั"],
    "lo": ["ສ", "ະ", "ບ", "ດີ", "ນ້ຳ"],
    "km": ["ក", "ខ្ញុំ", "សួ", "រ\u200b"],
    "my": ["မြ", "န်", "စာ", "သ"],
}
QUOTES = [("“", "”"), ("„", "“"), ("«", "»"), ("« ", " »"), ("»", "«"), ('"', '"'), ("(", ")")]


def writer(language, draws):
    """Random sentences, in a random house style."""
    space = "" if language in ("zh", "ja", "th", "lo", "km", "my") else " "
    opening, closing = draws.choice(QUOTES)
    comma, stop = draws.choice([", ", "، ", " ; ", "、"]), draws.choice([".", " !", "।", "؟", "。"])
    link = draws.choice(["—", " – ", "/", " / "])

    def phrase():
        sizes = [draws.randint(4, 7) for _ in range(draws.randint(1, 3))]
        return space.join("".join(draws.choices(LETTERS[language], k=size)) for size in sizes)

    def sentence():
        quoted = f"{phrase()}{space}{opening}{phrase()}{closing}{space}{phrase()}"
        parts = [quoted, phrase(), phrase() + link + phrase()]
        return normalise(comma.join(draws.sample(parts, draws.randint(1, 3))) + stop)

    return sentence


@pytest.mark.parametrize("language", LETTERS)
def test_unseen_text_in_the_training_texts_style_comes_back(language):
    for seed in range(4):
        sentence = writer(language, random.Random(seed))
        cutter = tokeniser(language, [sentence() for _ in range(40)])
        for text in (sentence() for _ in range(15)):
            words = cutter.words(text)
            assert cutter.text(words) == text
            assert not any(unicodedata.category(word[0]) in ("Mn", "Mc", "Cf") for word in words)


@pytest.mark.parametrize("language", ["tr", "fr", "ko", "ja", "th"])
def test_no_character_is_lost_from_any_text(language):
    alphabet = [letter for letters in LETTERS.values() for letter in letters]
    alphabet += [*" " * 20, *"'’‘\"-.,@<>1٢\u0301\u200d\ufe0f\x07␣❤", "<unk>", "DOTMULTI", "UNK"]
    draws = random.Random(0)
    for split_hyphens in (False, True):
        cutter = tokeniser(language, split_hyphens=split_hyphens)
        for _ in range(150):
            text = normalise("".join(draws.choices(alphabet, k=draws.randint(0, 25))))
            assert cutter.text(cutter.words(text)).replace(" ", "") == text.replace(" ", "")


def test_stored_spacing_gives_the_same_text(tmp_path):
    cutter = tokeniser("de", ["Sie sagte »ja« / nein ."] * 2)
    cutter.spacing.save(tmp_path / "spacing.json")
    assert cutter.spacing.habits
    assert Spacing.load(tmp_path / "spacing.json") == cutter.spacing


@pytest.mark.parametrize("language", ["en", "de", "fr", "tr", "zh", "ja"])
def test_apostrophes_and_unknown_words_count_alike_however_they_are_written(language):
    count = tokeniser(language).counted_words
    assert count("It’s John’s dog.") == count("It's John's dog.")
    spellings = ["<unk>", "<<unk>>", "<UNK>", "[UNK]", "⁇", "UNK", "@@UNKNOWN@@", "&lt;unk&gt;"]
    for unknown in spellings:
        assert count(f"a {unknown} b {unknown}.") == ["a", "<unk>", "b", "<unk>", "."]
    assert (count("猫UNK犬"), count("PUNK")) == (count("猫<unk>犬"), ["PUNK"])
    assert count("<unk><unk><unk>") == ["<unk>"] * 3


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [
        ("th", "ฉันมี iPhone 12 ที่", "ฉั น มี iPhone 12 ที่"),
        ("ja", "私は「3.5冊」。", "私 は 「 3.5 冊 」 。"),
        ("my", "မြန်မာ သည်။", "မြ န် မာ သ ည် ။"),
        ("lo", "ສະບາຍດີ", "ສ ະ ບ າ ຍ ດີ"),
        ("km", "សួស្តី", "សួ ស្ តី"),
    ],
)
def test_unspaced_scripts_count_letters_with_their_marks(language, text, words):
    cutter = tokeniser(language)
    assert cutter.settings.unit(language) == "characters"
    assert cutter.counted_words(text) == words.split()
    assert list(map(cutter.counted, cutter.words(text))) == words.split()
    assert cutter.text(cutter.words(text)) == text


def test_a_prefix_of_unspaced_text_ends_after_a_whole_letter():
    cutter = tokeniser("th")
    assert Prefix(percent=50).source_text("ฉัน มี ที่นี่ดี", TextTools(cutter, cutter, None)) == "ฉัน มี"
