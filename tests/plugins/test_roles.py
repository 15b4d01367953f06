"""Each of the four roles, as a function and as a class, against a built-in one or by hand."""

import numpy as np
import pytest
import torch
from support.models import random_pairs, tiny_model
from support.plugins import parsed
from support.project import REPOSITORY
from support.tables import EOS, Table, sources

import lengthlab
from lengthlab import LengthlabError
from lengthlab.config.tokenisation import Tokenisation
from lengthlab.corpus.encoded import Encoded, encode_pairs
from lengthlab.corpus.views.prefix import Prefix
from lengthlab.corpus.views.registry import describe_view, restore_view
from lengthlab.corpus.vocabulary import Vocabulary
from lengthlab.decoders.beam import Beam
from lengthlab.decoders.interface import DecodeTask
from lengthlab.decoders.outputs import Hypothesis, OutputChunk, first_outputs
from lengthlab.measures.interface import Outputs, Sentence
from lengthlab.measures.metrics import Measures, decode_statistics
from lengthlab.models.codecs import SubwordCodec
from lengthlab.plugins.files import Plugins
from lengthlab.training.gradient import set_gradient
from lengthlab.training.losses.cross_entropy import CrossEntropy

EXAMPLES = Plugins.read(map(str, REPOSITORY.glob("configs/*.py")))
COUNTS = {side: [0, 0, 1, 1, 1] for side in ("source", "target")}
MERGES = {"source": [], "target": []}
VOCABULARY = Vocabulary(["</s>", "<unk>", "a", "b", "c"], COUNTS, MERGES, False, True)
SPACES = Tokenisation(source="xx", target="yy", tokeniser="spaces")


def measured(measure):
    """Sentence 0 has the samples "a" three times and "a b c" once; sentence 1 has "b b"."""
    first = [Hypothesis((2,), 0.0, draws=3), Hypothesis((2, 3, 4), 0.0)]
    chunk = OutputChunk.of([(1, [Hypothesis((3, 3), 0.0)]), (0, first)])
    test = [Sentence("one", "a b", ["a", "b"]), Sentence("two", "c", ["c"])]
    measures, codec = Measures([measure]), SubwordCodec(VOCABULARY, SPACES)
    return measures.scores(decode_statistics([chunk], Beam(), codec, measures, test, "en")[0])


def test_the_example_measure_counts_each_draw():
    assert measured(lengthlab.measure.parse("cut_short", EXAMPLES))["cut_short"] == 0.75 / 2
    lenient = lengthlab.measure.parse({"kind": "cut_short", "share": 0.5}, EXAMPLES)
    assert measured(lenient)["cut_short-share-0.5"] == 0


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("len(output) if (source, reference) == ('one', 'a b') else None", (3 * 1 + 5) / 4),
        ("len(output) if ' ' in output else None", (5 + 3) / 2),
    ],
)
def test_a_measure_leaves_out_what_it_returns_none_for(body, value):
    source = f"@lengthlab.measure\ndef mine(output, reference, source): return {body}"
    assert measured(parsed(lengthlab.measure, source))["mine"] == value


@pytest.mark.parametrize("body", ["'3'", "float('nan')", "[1]"])
def test_a_measure_that_returns_no_number_is_refused(body):
    with pytest.raises(LengthlabError, match=r"line 3: .* allowed: a finite number"):
        measured(parsed(lengthlab.measure, f"@lengthlab.measure\ndef mine(output): return {body}"))


LETTERS = """
    @lengthlab.measure
    class mine(lengthlab.Measure):
        sign: int = 1
        def statistics(self, outputs):
            return {
                "letters": [len(text) for text in outputs.first_texts],
                "wanted": [self.sign * len(each.reference) for each in outputs.sentences],
            }
        def metrics(self):
            return {"letter_ratio": lengthlab.Metric.ratio("letters", "wanted")}
"""


def test_a_measure_class_chooses_its_aggregation_and_its_settings_name_its_metrics():
    scores = measured(parsed(lengthlab.measure, LETTERS))
    assert (scores["letter_ratio"], "letters" in scores) == ((1 + 3) / (3 + 1), False)
    scores = measured(parsed(lengthlab.measure, LETTERS, {"kind": "mine", "sign": -2}))
    [(name, value)] = [each for each in scores.items() if "letter" in each[0]]
    assert (name.startswith("letter_ratio-sign-"), value) == (True, -0.5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"wanted")', '"want")', "needs 'want'"), ("len(text) for", "float('nan') for", "finite")],
)
def test_a_measure_class_whose_metric_would_vanish_is_refused(old, new, cause):
    with pytest.raises(LengthlabError, match=f"line 3: .*{cause}"):
        measured(parsed(lengthlab.measure, LETTERS.replace(old, new)))


def test_the_sentences_that_a_measure_leaves_out_are_not_counted():
    source = "@lengthlab.measure\ndef mine(output): return 1 if output else None"
    measures, test = Measures([parsed(lengthlab.measure, source)]), [Sentence("", "a", ["a"])] * 3
    statistics = measures.statistics(
        Outputs.one_each(test, "en", ["a", "", "b"], [["a"], [], ["b"]])
    )
    assert [measures.sentences_counted(statistics, name) for name in ("mine", "bleu")] == [2, 3]


ROWS, SOURCES = sources(12)
TABLE = Table(5)


def decoded(decoder, seed=0):
    return first_outputs(decoder.run(DecodeTask(lengthlab.Model(None, TABLE), SOURCES, seed)))


def test_the_example_decoder_is_greedy_search_until_it_forbids_the_end():
    def example(ratio):
        settings = {"kind": "patient_greedy", "ratio": ratio, "max_length": 6}
        return decoded(lengthlab.decoder.parse(settings, EXAMPLES))

    greedy = decoded(Beam(size=1, max_length=6))
    assert [each.tokens for each in example(0)] == [each.tokens for each in greedy]
    patient = example(3)
    assert min(len(each.tokens) for each in greedy) < 3 == min(len(each.tokens) for each in patient)
    assert {each.capped for each in patient} == {True, False}
    expected = [
        TABLE.log_prob(row, each.tokens, len(each.tokens) == 6)
        for row, each in zip(ROWS, patient, strict=True)
    ]
    assert [each.log_prob for each in patient] == pytest.approx(expected)


def test_a_decoder_may_build_on_a_built_in_one_and_go_back_on_a_prefix():
    source = """
        @lengthlab.decoder
        def mine(decode, next_log_probs):
            first = next_log_probs([1])
            next_log_probs([3, 4])
            assert next_log_probs([1]).equal(first)
            return decode("beam", size=3)[0]
    """
    mine = decoded(parsed(lengthlab.decoder, source, {"kind": "mine", "max_length": 5}))
    assert [each.tokens for each in mine] == [
        each.tokens for each in decoded(Beam(size=3, max_length=5))
    ]


def test_an_output_that_an_inner_decoder_cut_off_stays_capped():
    source = "@lengthlab.decoder\ndef mine(decode): return decode('beam', size=1, max_length=2)[0]"
    mine, expected = decoded(parsed(lengthlab.decoder, source)), decoded(Beam(size=1, max_length=2))
    assert [each.capped for each in mine] == [each.capped for each in expected] != [False] * 12
    assert [each.log_prob for each in mine] == pytest.approx([each.log_prob for each in expected])


@pytest.mark.parametrize(
    "outputs",
    [
        [],
        [Hypothesis((1,), -1.0)] * 2,
        [Hypothesis((1, EOS), -1.0)],
        [Hypothesis((1,), 3.0)],
        [Hypothesis((1,), float("nan"))],
    ],
)
def test_a_decoder_class_may_not_store_what_no_model_could_write(outputs):
    source = "@lengthlab.decoder\nclass mine(lengthlab.Decoder):\n def search(self): pass"
    decoder = parsed(lengthlab.decoder, source)
    decoder.check([Hypothesis((1,), -1.0), Hypothesis((), -2.0)], TABLE)
    with pytest.raises(LengthlabError, match="line 3: the decoder mine"):
        decoder.check(outputs, TABLE)


def test_a_decoders_random_choices_follow_the_seed_and_the_sentence():
    source = """
        import random, torch
        @lengthlab.decoder
        def mine(decode):
            drawn = [len(decode("sample", max_length=9)[0].tokens) for _ in range(2)]
            return [1] * random.randrange(9) + [3] * int(torch.randint(9, ())) + [4] * sum(drawn)
    """
    decoder = parsed(lengthlab.decoder, source)
    assert decoded(decoder, 1) == decoded(decoder, 1) != decoded(decoder, 2)
    assert len({each.tokens for each in decoded(decoder)}) > 9


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("'text'", "not a list of ids"),
        ("None", "not a list of ids"),
        (f"[1, {EOS}, 1]", "the end token among"),
        ("[-1]", "the id -1"),
        ("[1] * 301", "over max_length"),
    ],
)
def test_a_decoder_that_writes_no_output_is_refused(body, cause):
    with pytest.raises(LengthlabError, match=f"line 3: .*{cause}"):
        decoded(parsed(lengthlab.decoder, f"@lengthlab.decoder\ndef mine(): return {body}"))


PAIRS = [("a b c", "c b"), ("b", "a a a"), ("c a", "b")]
[DATA] = encode_pairs(PAIRS, VOCABULARY)


def as_text(data):
    pairs = zip(data.source, data.target, strict=True)
    return [tuple(" ".join(VOCABULARY.words(side)) for side in pair) for pair in pairs]


def training_and_held_out(view):
    training = Encoded.joined(view.training_chunks(DATA, VOCABULARY))
    return as_text(training), as_text(view.held_out(PAIRS, VOCABULARY))


def test_a_view_of_the_source_changes_every_split():
    expected = [("c b a", "c b"), ("b", "a a a"), ("a c", "b")]
    assert training_and_held_out(lengthlab.view.parse("backwards", EXAMPLES)) == (
        expected,
        expected,
    )
    half = parsed(
        lengthlab.view, "@lengthlab.view\ndef mine(source): return source[:-(-len(source) // 2)]"
    )
    assert training_and_held_out(half) == training_and_held_out(Prefix(percent=50))


def test_a_view_that_reads_the_target_never_touches_held_out_text_and_says_so():
    source = """
        @lengthlab.view
        def mine(source, target):
            return (source + target, target[:1]) if len(target) < 3 else None
    """
    view = parsed(lengthlab.view, source)
    assert training_and_held_out(view) == ([("a b c c b", "c"), ("c a b", "b")], PAIRS)
    assert "not those of dev and test" in next(view.caveats(DATA, VOCABULARY))


def test_a_random_view_gives_a_source_the_same_change_every_time():
    source = "import random\n@lengthlab.view\ndef mine(source): return random.choices(source, k=20)"
    training, held_out = training_and_held_out(parsed(lengthlab.view, source))
    assert training == held_out


def test_a_view_draws_alike_in_every_job_and_leaves_the_callers_generators_alone():
    source = """
        import numpy as np
        ORDER = np.random.permutation(30) % 3
        @lengthlab.view
        def mine(source): return ["abc"[at] for at in ORDER]
    """
    found = []
    for seed in (1, 2):
        np.random.seed(seed)
        found.append(as_text(parsed(lengthlab.view, source).held_out(PAIRS, VOCABULARY)))
        assert np.random.random() == np.random.RandomState(seed).random()
    assert found[0] == found[1]


def test_a_view_that_returns_text_is_refused():
    view = parsed(lengthlab.view, "@lengthlab.view\ndef mine(source): return ' '.join(source)")
    with pytest.raises(LengthlabError, match=r"line 3: .* 'a b c', not a list of words"):
        training_and_held_out(view)


def test_a_view_class_is_never_the_full_data_even_if_it_changes_nothing():
    view = parsed(
        lengthlab.view,
        "@lengthlab.view\nclass mine(lengthlab.View):\n def change_source(self, s): return s",
    )
    assert (view.label, view.is_whole_corpus) == ("mine", False)


def test_a_stored_view_runs_only_when_trusted():
    stored = describe_view(lengthlab.view.parse("backwards", EXAMPLES))
    with pytest.raises(LengthlabError, match="--trust-code"):
        restore_view(stored, trust_code=False)
    codec = SubwordCodec(VOCABULARY, SPACES, restore_view(stored, trust_code=True))
    assert list(codec.encode_sources(["a  b unseen"])) == [[1, 3, 2]]


def gradient_of(loss):
    model = tiny_model()
    set_gradient(model, loss, random_pairs(9), torch.float32)
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).numpy()


def test_the_example_loss_is_cross_entropy_only_at_a_gamma_of_zero():
    plain, focal = (
        gradient_of(lengthlab.loss.parse({"kind": "focal", "gamma": gamma}, EXAMPLES))
        for gamma in (0, 2)
    )
    np.testing.assert_allclose(plain, gradient_of(CrossEntropy()), atol=1e-6)
    assert abs(focal - plain).max() > 1e-3


@pytest.mark.parametrize(
    ("body", "cause"),
    [("log_probs.mean()", "not a loss for each position"), ("targets * 1.0", "no gradient")],
)
def test_a_loss_that_could_not_train_is_refused(body, cause):
    source = f"@lengthlab.loss\ndef mine(log_probs, targets): return {body}"
    with pytest.raises(LengthlabError, match=f"line 3: .*{cause}"):
        gradient_of(parsed(lengthlab.loss, source))
