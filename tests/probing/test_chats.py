"""Chats and whole documents reach a model as they were typed."""

import json
from pathlib import Path

import pytest
import transformers as hf
from support.pretrained import open_model, save_tiny
from support.probing import asked, probe_config, probed, stand_in

from lengthlab import LengthlabError
from lengthlab.corpus.chats import Chat, read_chats
from lengthlab.pipeline.plan import Plan

TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi."},
    {"role": "user", "content": "Copy:\n\n  a\tb"},
]
ANSWER = {"role": "assistant", "content": "<think>Easy.</think>\nCopy:\na b"}


def write_chats(*records):
    Path("chats.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return Path("chats.jsonl")


def served(test, **study):
    with stand_in(asked) as server:
        run = probed(probe_config({"served": "m", "url": server.url}, test=test, **study))
    return run, server.bodies


def test_every_turn_is_sent_and_the_last_answer_is_the_reference():
    run, bodies = served({"chats": str(write_chats({"id": 7, "messages": [*TURNS, ANSWER]}))})
    assert bodies[0]["messages"] == TURNS
    assert (run.score("length_ratio"), run.score("chrf")) == (1, 100)


def test_splitting_a_chat_keeps_its_earlier_turns():
    turns = [*TURNS[:3], {"role": "user", "content": "It rains. We stay in."}]
    test = {"chats": str(write_chats({"messages": turns})), "references": False}
    _, bodies = served(test, remedies={"split": {"kind": "generate", "split": True}})
    sent = {asked(body): body["messages"][:-1] for body in bodies}
    assert sent["It rains."] == sent["We stay in."] == TURNS[:3]


def test_a_local_model_reads_a_chat_as_its_template_writes_it(tmp_path):
    folder = save_tiny("llama", tmp_path / "model")
    tokeniser = hf.AutoTokenizer.from_pretrained(folder)
    expected = tokeniser.apply_chat_template(TURNS, add_generation_prompt=True)["input_ids"]
    assert open_model(folder).codec.encode_sources([Chat.of(TURNS)])[0] == expected
    with pytest.raises(LengthlabError, match="several messages needs a chat template"):
        open_model(folder, chat=False).codec.encode_sources([Chat.of(TURNS)])


def test_content_in_parts_and_a_file_from_windows_read_as_the_plain_one():
    parts = [{"type": "text", "text": "Copy:"}, {"type": "text", "text": "\n  a\tb"}]
    record = {"messages": [*TURNS[:3], {"role": "user", "content": parts}]}
    Path("chats.jsonl").write_bytes(f"\ufeff{json.dumps(record)}\r\n\r\n".encode())
    [(source, _)] = read_chats(Path("chats.jsonl"), references=False)
    assert (source.text, source.text.turns) == ("Copy: a b", TURNS)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"conversations": []}, 'needs "messages"'),
        ({"messages": ["Hi"]}, 'needs a "role"'),
        ({"messages": [{"role": "human", "content": "Hi"}]}, "unknown role 'human'"),
        ({"messages": [{"role": "user"}]}, "'content' is missing"),
        ({"messages": [{"role": "user", "content": 3}]}, "where text belongs"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "not text"),
        ({"messages": [*TURNS, ANSWER], "tools": [{}]}, "offers tools"),
        ({"messages": [ANSWER]}, "must end with the user's message"),
        ({"messages": TURNS}, "no last message from the assistant"),
    ],
)
def test_a_faulty_chat_is_refused_by_its_line(record, message):
    file = write_chats({"messages": [*TURNS, ANSWER]}, record)
    with pytest.raises(LengthlabError, match=f"chats.jsonl, line 2: .*{message}"):
        list(read_chats(file, references=True))


def write_documents(folder, **texts):
    Path(folder).mkdir(exist_ok=True)
    for name, text in texts.items():
        Path(folder, name).write_bytes(text.encode())
    return folder


def test_a_document_keeps_its_line_breaks_and_is_paired_by_its_name():
    sources = write_documents(
        "in", b="Title\r\n\r\nOne. Two.\r\n", a="Short.", **{".DS_Store": "\0"}
    )
    test = {
        "documents": sources,
        "references": write_documents("out", a="Short.", b="Title One. Two."),
    }
    run, bodies = served(test)
    assert {asked(body) for body in bodies} == {"Short.", "Title\n\nOne. Two."}
    assert run.score("chrf") == 100

    def names():
        config = probe_config({"served": "m", "url": "http://localhost/v1"}, test=test)
        return [decode.name for decode in Plan(config).decodes]

    before = names()
    write_documents("in", a="Short.\n\nLonger.", c="New.")
    assert names() != before
    with pytest.raises(LengthlabError, match="c is in only one of"):
        served(test)


def test_chats_are_neither_joined_nor_trained_on():
    test = {"chats": str(write_chats({"messages": [*TURNS, ANSWER]}))}
    config = probe_config({"served": "m", "url": "http://localhost/v1"}, test=test, joins=2)
    with pytest.raises(LengthlabError, match="never joined"):
        Plan(config)
    config["corpora"]["text"]["train"] = test
    with pytest.raises(LengthlabError, match="only for a probe's test set"):
        Plan(config)
