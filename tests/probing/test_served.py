"""A served model, against a stand-in for a server and its errors."""

import json
import re
import socket
import subprocess
from collections import Counter
from itertools import count
from pathlib import Path
from threading import Barrier, Event

import pytest
from support.probing import asked, completion, probe_config, probed, stand_in
from support.project import FRESH, lengthlab_command
from support.slurm import wait_for

import lengthlab
from lengthlab import LengthlabError
from lengthlab.pipeline.estimate import request_notes
from lengthlab.pipeline.plan import Plan
from lengthlab.studies.caveats import caveats

LINES = [f"Line {number} has café in it. It has 二 sentences." for number in range(12)]
KEY = "sk-a-secret-0123456789"


def config(server, lines=LINES, recipe=(), **study):
    url = getattr(server, "url", server)
    return probe_config({"served": "m", "url": url, **dict(recipe)}, lines, lines, **study)


def test_each_decoder_sends_its_own_fields_and_the_shipped_one_sends_none():
    tamed = {"kind": "generate", "repetition_penalty": 1.2, "request": {"dry_base": 2}}
    with stand_in(asked) as server:
        run = probed(config(server, ["One."], samples=1, max_length=7, remedies={"tamed": tamed}))
    assert run.outputs == {name: ["One."] for name in ("shipped", "beam-1", "sample", "tamed")}
    common = {"model": "m", "messages": [{"role": "user", "content": "One."}], "max_tokens": 7}
    assert [body.pop("seed", None) is None for body in server.bodies] == [False, True, False, False]
    assert server.bodies == [
        common,
        common | {"temperature": 0},
        common | {"temperature": 1, "top_p": 1},
        common
        | {
            "repetition_penalty": 1.2,
            "repeat_penalty": 1.2,
            "repeat_last_n": 10_000,
            "dry_base": 2,
        },
    ]


def test_a_base_model_is_asked_to_continue_its_prompt():
    reply = 200, {"choices": [{"text": " Yes", "finish_reason": "stop"}]}
    with stand_in(lambda body: reply) as server:
        recipe = {"chat": False, "prompt": "Q: {source}\\nA:", "stop": "\\n"}
        assert probed(config(server, ["So?"], recipe)).outputs["shipped"] == ["Yes"]
    assert set(server.paths) == {"/v1/completions"}
    assert (server.bodies[0]["prompt"], server.bodies[0]["stop"]) == ("Q: So?\nA:", ["\n"])


def test_finish_reason_tells_the_cap_from_an_ending():
    def reply(body):
        reason = {"0": "length", "1": "length", "2": "length", "3": "content_filter"}
        return completion(asked(body), reason.get(asked(body).split()[1], "stop"))

    with stand_in(reply) as server:
        run = probed(config(server))
    assert run.outputs["shipped"] == LINES and run.score("capped") == 3 / 12
    assert any("1 of 12 inputs had their answers ended by" in note for note in caveats(run.results))


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", None])
def test_reasoning_is_not_the_answer_wherever_the_server_puts_it(field):
    def reply(body):
        if field:
            return completion(asked(body), **{field: "let me see"})
        return completion(f"<think>let me see</think>\n\n{asked(body)}")

    with stand_in(reply) as server:
        run = probed(config(server))
    assert (run.score("length_ratio"), run.score("reasoning_length")) == (1, 3)


def test_requests_run_at_once():
    together = Barrier(6, timeout=20)

    def reply(body):
        together.wait()
        return asked(body)

    with stand_in(reply) as server:
        assert probed(config(server, recipe={"concurrency": 6})).outputs["shipped"] == LINES


def test_the_count_given_beforehand_holds_and_no_later_run_asks_the_same_again():
    split = {"split": {"kind": "generate", "split": True}}
    with stand_in(asked) as server:
        study = config(server, joins=[1, 5], samples=2, sample_limit=4, remedies=split)
        [note] = request_notes(Plan(study))
        assert not server.bodies
        probed(study)
        # Single and joined inputs for two decoders, the samples of both, and the split sentences.
        assert f"at most {2 * (12 + 3) + (4 * 2 + 3) + 2 * 24} requests" in note
        assert len(server.bodies) == 89 - 24  # Joined or not, the sentences are the same.
        assert not list(request_notes(Plan(study)))
        server.bodies.clear()
        probed(config(server, [*LINES, "One more."]))
    assert [asked(body) for body in server.bodies] == ["One more."] * 2


def test_it_waits_out_a_rate_limit():
    attempts = count()

    def reply(body):
        is_limited = next(attempts) < 9
        return (429, {"error": {}}, {"retry-after-ms": 1}) if is_limited else asked(body)

    with stand_in(reply) as server:
        assert probed(config(server, LINES[:1])).outputs["shipped"] == LINES[:1]


def test_fields_that_a_server_refuses_are_sent_in_its_own_form():
    def reply(body):
        if "max_tokens" in body:
            return 400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
        if "seed" in body:
            return 422, {"detail": "Unexpected field: seed"}
        return completion(f"{body['max_completion_tokens']}")

    with stand_in(reply) as server:
        assert set(probed(config(server, max_length=9)).outputs["shipped"]) == {"9"}


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((401, {"error": {"message": f"Incorrect key: {KEY}"}}), "401 .check OPENAI_API_KEY"),
        ((404, {"error": {"message": "no model m"}}), "check the model's name.*no model m"),
        (
            (400, {"error": {"message": "context is 512"}}),
            "400: context is 512 .for the input 'Line 0",
        ),
        ((429, {"error": {"code": "insufficient_quota"}}, {"retry-after-ms": 1}), "429"),
        ((200, {"choices": []}), "gave no completion"),
        ((200, f"<html>{KEY}</html>"), "gave no completion"),
        (completion("a", None), "does not tell the cap from an ending"),
        (completion("a", "abort"), "does not tell the cap from an ending"),
    ],
)
def test_an_error_is_one_line_with_no_key_and_stops_the_asking(reply, message, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with (
        stand_in(lambda body: reply) as server,
        pytest.raises(LengthlabError, match=message) as raised,
    ):
        probed(config(server, recipe={"concurrency": 1}))
    assert KEY not in str(raised.value) and len(server.bodies) <= 3


def test_a_local_server_is_never_reached_through_a_proxy(monkeypatch):
    with stand_in(asked) as server, stand_in(asked) as proxy:
        for name in ("HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        probed(config(server))
    assert server.bodies and not proxy.bodies


def test_a_server_that_is_down_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(LengthlabError, match=f"{url} does not answer"):
            probed(config(url))


@pytest.mark.parametrize(
    ("url", "is_private"),
    [
        ("http://localhost:1/v1", True),
        ("http://[::1]:1/v1", True),
        ("https://models.invalid/v1", True),
        ("http://models.invalid/v1", False),
        ("http://127.0.0.1.invalid/v1", False),
    ],
)
def test_the_key_goes_unencrypted_to_no_other_machine_unasked(url, is_private, monkeypatch):
    from lengthlab.config.generation import ServedRecipe
    from lengthlab.models.server import Server

    Server(ServedRecipe(served="m", url=url))  # Making one sends nothing.
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    Server(ServedRecipe(served="m", url=url, plain_http=True))
    if is_private:
        assert Server(ServedRecipe(served="m", url=url)).client.api_key == KEY
    else:
        with pytest.raises(LengthlabError, match="would travel unencrypted"):
            Server(ServedRecipe(served="m", url=url))


@pytest.mark.parametrize(
    ("recipe", "study", "message"),
    [
        ({"url": f"http://me:{KEY}@localhost/v1"}, {}, "put the key in OPENAI_API_KEY"),
        ({"url": f"http://localhost/v1?key={KEY}"}, {}, "put the key in OPENAI_API_KEY"),
        ({"url": "localhost:8080"}, {}, "allowed: an http or https address"),
        ({"length_penalty": 1}, {}, "length_penalty has no effect on a served model"),
        ({}, {"beams": 4}, "beam-4 needs log-probabilities"),
        ({}, {"exact": True}, "exact needs log-probabilities"),
        ({}, {"remedies": {"b": {"kind": "generate", "num_beams": 2}}}, "no field for num_beams"),
        (
            {},
            {"remedies": {"b": {"kind": "generate", "request": {"n": 2}}}},
            "the request's field n",
        ),
    ],
)
def test_what_a_server_cannot_do_is_refused_before_any_request(recipe, study, message):
    with pytest.raises(LengthlabError, match=message) as raised:
        _ = Plan(config("http://localhost/v1", recipe=recipe, **study)).decodes
    assert KEY not in str(raised.value)


def test_only_what_changes_the_answers_asks_again():
    def names(**recipe):
        return [
            decode.name for decode in Plan(config("http://localhost/v1", LINES, recipe)).decodes
        ]

    assert names() == names(concurrency=9, plain_http=True, url="http://localhost/v1/")
    for change in ({"revision": "b"}, {"served": "n"}, {"url": "http://localhost:2/v1"}):
        assert not set(names()) & set(names(**change))


@pytest.mark.slow
def test_the_command_goes_on_after_a_kill_asks_nothing_twice_and_stores_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    chats = [{"messages": [{"role": "user", "content": line}]} for line in LINES * 2]
    Path("chats.jsonl").write_text("".join(f"{json.dumps(chat)}\n" for chat in chats))
    answered, is_killed = [], Event()

    def reply(body):
        if len(answered) >= 7 and not is_killed.is_set():
            is_killed.wait(60)
            return 500, {}
        answered.append(json.dumps(body))
        return asked(body)

    with stand_in(reply) as server:
        options = ["--server", server.url, "--chats", "chats.jsonl", "--advise", "--cores", "1"]
        command = lengthlab_command("probe", "m", *options, "--concurrency", "1", python=FRESH)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
            wait_for(lambda: len(server.bodies) > 7)
            first.kill()
            total, for_advice = map(int, re.findall(r"\d+", first.stderr.readline()))
            assert total - for_advice == 3 * 24
        is_killed.set()
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # Greedy search asks once for two equal chats.
    assert len(answered) == 24 + 12 + 24 and max(Counter(answered).values()) == 1
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}

    assert done.stdout.splitlines()[1].startswith("- No fault of the cap, the search or the model")
    assert json.loads(Path("probe/advice.json").read_text())["verdict"] == "not needed"
    assert (
        list(lengthlab.load("probe/results/probe").outputs(decoder="shipped")["text"]) == LINES * 2
    )
    stored = b"".join(path.read_bytes() for path in Path("probe").rglob("*") if path.is_file())
    assert KEY.encode() not in stored and KEY not in done.stdout + done.stderr
