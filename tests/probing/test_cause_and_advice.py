"""Scripted models with one planted fault each, whose cause and cure are therefore known."""

import random
import re

import pytest
from support.probing import asked, completion, probe_config, probed, stand_in

from lengthlab.pipeline.estimate import request_notes
from lengthlab.pipeline.plan import Plan

_words = random.Random(0)
LINES = [
    " ".join("".join(_words.choices("abcdefghij", k=5)) for _ in range(12)).capitalize() + "."
    for _ in range(80)
]
LISTS = [f"{line[:17]}, " * 8 + "done." for line in LINES]


def is_sampling(body):
    return body.get("temperature", 0) > 0


def stuck(body):
    return asked(body) + " and so on" * 200


def loops_unless_sampled_or_penalised(body):
    is_free = is_sampling(body) or body.get("frequency_penalty", 0) >= 0.3
    return asked(body) if is_free else stuck(body)


def drops_sentences(body):
    return asked(body).partition(". ")[0]


def run(model, sources=LINES[:40], references=True, **study):
    with stand_in(model) as server:
        recipe = {"served": "m", "url": server.url, "prompt": "{source}"}
        config = probe_config(recipe, sources, sources if references else None, **study)
        [note] = request_notes(Plan(config))
        done = probed(config)
    assert len(server.bodies) <= int(re.findall(r"\d+", note.replace(",", ""))[0])
    done.bodies = server.bodies
    return done


@pytest.mark.parametrize("references", [True, False])
@pytest.mark.parametrize(
    ("model", "study", "cause"),
    [
        (asked, {}, "No fault of the cap, the search or the model was found."),
        (asked, {"max_length": 8}, "The cause is the cap: the output is cut off."),
        (
            loops_unless_sampled_or_penalised,
            {},
            "The cause is the search: the output repeats itself.",
        ),
        (stuck, {}, "The cause is the model: the output repeats itself."),
        (stuck, {"samples": 0}, "The cause is the search or the model: the output repeats itself."),
        (
            drops_sentences,
            {"joins": [1, 4]},
            "The cause is the model: the output is too short for 4 sentences at a time.",
        ),
    ],
)
def test_the_first_finding_names_the_cause_and_no_other(model, study, cause, references):
    findings = run(model, references=references, **{"samples": 1} | study).findings
    assert findings[0].headline == cause and "The cause is" not in findings[1].headline


def test_reasoning_that_the_cap_cuts_off_is_blamed_on_the_cap_and_gets_more_room():
    def reasons(body):
        return f"<think>{' '.join(LINES[-3:])}</think> {asked(body)}"

    done = run(reasons, max_length=20, advise=True)
    assert done.findings[0].headline == "The cause is the cap: the output is cut off."
    assert (done.advice["verdict"], done.advice["request"]) == ("remedy", {"max_tokens": 80})


def test_long_inputs_are_judged_apart_when_nothing_is_joined():
    sources = [
        *LINES[:60],
        *(" ".join([line, other]) for line, other in zip(LINES[60:70], LINES[70:], strict=True)),
    ]
    findings = run(lambda body: " ".join(asked(body).split()[:17]), sources, samples=1).findings
    assert findings[0].headline.endswith("model: the output is too short for inputs from 21 words.")
    assert any("falls short for those of 21-40 words" in finding.headline for finding in findings)


def test_the_mildest_remedy_is_chosen_on_one_half_and_reported_on_the_other():
    done = run(loops_unless_sampled_or_penalised, advise=True)
    advice = done.advice
    assert [trial["result"] for trial in advice["tried"]] == ["the fault stays", "chosen"]
    assert advice["verdict"] == "remedy"
    assert advice["request"] == {"frequency_penalty": 0.3}
    rejected = {asked(body) for body in done.bodies if body.get("frequency_penalty") == 0.1}
    assert rejected == set(LINES[:40:2])
    [held_out] = advice["held_out"]
    looping = held_out["metrics"]["looping"]
    assert (held_out["inputs"], looping["before"]["value"], looping["after"]["high"]) == (20, 1, 0)
    assert done.findings[-1].headline == "The advice is frequency_penalty=0.3."


def test_a_remedy_that_fails_on_the_held_out_half_is_not_called_one():
    def model(body):
        is_cured = body.get("frequency_penalty") and LINES.index(asked(body)) % 2 == 0
        return asked(body) if is_cured else stuck(body)

    done = run(model, advise=True)
    assert done.advice["verdict"] == "partial remedy"
    assert "even with it, the output repeats itself" in done.findings[-1].evidence


def test_a_remedy_that_costs_quality_is_passed_over():
    def model(body):
        if body.get("frequency_penalty"):
            return asked(body)[::-1]
        return loops_unless_sampled_or_penalised(body | {"max_tokens": 30})[:200]

    advice = run(model, advise=True).advice
    assert [trial["result"] for trial in advice["tried"] if "frequency" in trial["remedy"]] == [
        "quality falls"
    ] * 3
    assert advice["request"]["temperature"] == 0.7


@pytest.mark.parametrize(
    ("model", "sources", "verdict"),
    [
        (asked, LINES[:40], "not needed"),
        (asked, LISTS[:40], "not needed"),
        (stuck, LINES[:40], "no remedy"),
        (stuck, LINES[:19], "too few inputs"),
    ],
)
def test_it_says_so_if_no_remedy_is_needed_or_none_works(model, sources, verdict):
    advice = run(model, sources, advise=True).advice
    assert (advice["verdict"], advice["remedy"]) == (verdict, "no change")


@pytest.mark.parametrize("references", [True, False])
def test_where_the_right_answer_repeats_no_repeat_is_penalised(references):
    def overruns(body):
        text = asked(body)
        return text if is_sampling(body) or body.get("frequency_penalty") else text[:19] * 99

    done = run(overruns, LISTS[:40], references, advise=True)
    assert not any("frequency_penalty" in body for body in done.bodies)
    assert done.advice["verdict"] == "remedy"


@pytest.mark.parametrize("references", [True, False])
def test_dropped_sentences_are_cured_by_splitting_and_by_nothing_more(references):
    def also_loops(body):
        first = drops_sentences(body)
        is_stuck = first != asked(body) and LINES.index(f"{first}.") % 12 == 0
        return first + " so on" * 9 * (is_stuck and not body.get("frequency_penalty"))

    advice = run(also_loops, LINES, references, joins=[1, 4, 16], advise=True).advice
    assert (advice["verdict"], advice["split"]) == ("remedy", True)
    assert advice["request"] == {}
    assert [(results["join"], results["inputs"]) for results in advice["held_out"]] == [
        (1, 40),
        (4, 10),
    ]


def test_no_sentence_is_in_both_halves_at_any_join():
    config = probe_config(
        {"served": "m", "url": "http://localhost/v1"}, LINES, advise=True, joins=3
    )
    [advice] = Plan(config).designs[0].advice.values()
    (_, *of_singles), (_, *of_joins) = advice.halves(len(LINES))
    for singles, joins in zip(of_singles, of_joins, strict=True):
        assert {3 * row + place for row in joins for place in range(3)} <= set(singles)
    assert sorted([*of_singles[0], *of_singles[1]]) == list(range(len(LINES)))


def test_a_loop_to_the_cap_is_not_excused_by_an_input_that_repeats():
    findings = run(stuck, LISTS[:40], references=False, samples=1).findings
    assert findings[0].headline == "The cause is the model: the output repeats itself."


def test_answers_that_a_filter_ended_are_not_blamed_on_the_model():
    def filtered(body):
        return completion("", "content_filter") if asked(body) in LINES[:16] else asked(body)

    assert run(filtered, samples=1).findings[0].headline.startswith("The cause is the server:")


def test_reasoning_that_the_template_opened_and_the_cap_cut_off_is_no_answer():
    def reasons(body):
        thought = " ".join(LINES[40:] if asked(body) in LINES[:16] else LINES[-1:])
        return f"{thought}</think> {asked(body)}"

    done = run(reasons)
    assert done.outputs["shipped"] == [""] * 16 + LINES[16:40]
    assert done.findings[0].headline == "The cause is the cap: the output is cut off."
    assert "300 tokens, is the probe's own" in done.findings[0].evidence


def test_a_trial_that_the_server_refuses_is_passed_over():
    def small_context(body):
        return (400, {"error": {"message": "too long"}}) if body["max_tokens"] > 4 else asked(body)

    advice = run(small_context, references=False, max_length=4, advise=True).advice
    results = [trial["result"] for trial in advice["tried"]]
    # With no references, splitting is not tried: nothing would show what it does to the task.
    assert results == [*["the model refuses it"] * 3, "none ends it"]
