"""`lengthlab probe` on a tiny model from a local hub, and the findings from planted lengths."""

import json
import shutil
import subprocess
import sys
from contextlib import chdir, contextmanager, suppress
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import psutil
import pytest
import sacrebleu
import yaml
from support.hub import local_hub
from support.pretrained import save_tiny
from support.project import FRESH, lengthlab_command
from support.slurm import wait_for

import lengthlab
from lengthlab.corpus.generated import generated_pairs
from lengthlab.measures.interface import select
from lengthlab.pipeline.plan import Plan
from lengthlab.results.scores import read_csv, where
from lengthlab.studies.probe.findings import findings
from lengthlab.studies.results import Results

pytestmark = pytest.mark.slow

PAIRS = list(generated_pairs(42, 3))
WORD_SALAD = [word for _, target in generated_pairs(200, 9) for word in target.split()]


class Probe:
    def __init__(self, folder, hub, env):
        self.folder, self.hub, self.env = folder, hub, env
        self.results = folder / "my out/results/probe"
        for name, lines in zip(("my.de", "my.en"), zip(*PAIRS, strict=True), strict=True):
            (folder / name).write_text("\n".join(lines) + "\n")

    def command(self, *more, model="lab/model", out="my out"):
        options = ["--src", "my.de", "--src-lang", "de", "--lang", "en", "--out", out]
        options += ["--max-length", "8", *more]
        return lengthlab_command("probe", model, *options, python=FRESH)

    def run(self, *more, **options):
        command = self.command(*more, **options)
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def usual(self):
        joins = ["--join", "2", "--join", "4", "--full-grid", "--samples", "10", "--exact"]
        return self.run("--ref", "my.en", *joins, "--prompt", "a: {source}")


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    with local_hub(folder / "cache") as (hub, env):
        made = Probe(folder, hub, env)
        made.commit = hub.publish(save_tiny("t5", folder / "tiny"))
        made.done = made.usual()
        assert made.done.returncode == 0, made.done.stderr
        yield made


def test_it_prints_progress_findings_and_where_the_report_is(probe):
    printed = " ".join(probe.done.stdout.split())
    # Its weights are random.
    assert "There is no finding, as the model does not do this task." in printed
    assert "single sentences" not in printed and "safe length" not in printed
    assert "cut off at max_length" in printed
    assert printed.endswith("Report: my out/results/probe/report.html")
    assert "steps done" in probe.done.stderr
    report = (probe.results / "report.html").read_text()
    for shown in ("by-join", "by-beam-size", "by-source-length", "does not do this", probe.commit):
        assert shown in report
    assert probe.commit in (probe.results / "provenance.json").read_text()


def test_joins_cover_the_same_sentences_and_score_as_sacrebleu_does(probe):
    run = lengthlab.load(probe.results)
    for join, inputs in ((1, 42), (2, 21), (4, 11)):
        outputs = run.outputs(decoder="beam-4", join=join)
        assert len(outputs) == inputs
        assert " ".join(outputs["source"]) == " ".join(source for source, _ in PAIRS)
        scores = where(run.scores, decoder="beam-4", join=join, slice="all").set_index("metric")
        expected = sacrebleu.corpus_chrf(list(outputs["text"]), [list(outputs["reference"])])
        assert scores["value"]["chrf"] == pytest.approx(expected.score)
        assert scores["low"]["chrf"] < scores["value"]["chrf"] < scores["high"]["chrf"]
    assert set(run.scores["view"]) == {"full"}
    assert len(run.model().score("a", "b")) > 1


def test_the_opening_table_has_the_longest_join_and_names_are_set_as_code(probe):
    joined = where(read_csv(probe.results / "tables/probe/summary.csv"), decoder="shipped")
    assert joined["longest_join"].item() == "4 sentences"
    scores = lengthlab.load(probe.results).scores
    expected = where(scores, decoder="shipped", join=4, slice="all", metric="length_ratio")
    for column, stored in {"": "value", "_low": "low", "_high": "high"}.items():
        shown = float(joined[f"length_ratio_joined{column}"].item())
        assert shown == pytest.approx(expected[stored].item())
    report = (probe.results / "report.html").read_text()
    assert "In scores.csv, <code>capped_loops</code> and" in report


def test_running_it_again_does_nothing_and_keeps_its_revision(probe):
    probe.hub.publish(save_tiny("gpt2", probe.folder / "newer"))
    probe.hub.requests.clear()
    again = probe.usual()
    assert (again.stdout, again.stderr, probe.hub.requests) == (probe.done.stdout, "", [])

    [origin] = probe.results.glob("pretrained/*/origin.json")
    decodes = {path: path.stat().st_mtime for path in probe.results.rglob("outputs.npz")}
    origin.unlink()
    shutil.rmtree(probe.results / "pins")
    assert probe.usual().stdout == probe.done.stdout
    assert json.loads(origin.read_text())["revision"] == probe.commit
    assert decodes and decodes == {path: path.stat().st_mtime for path in decodes}


def test_a_pin_that_would_mix_two_revisions_is_refused(probe):
    [pin] = probe.results.glob("pins/*.json")
    kept = pin.read_text()
    pin.write_text(kept.replace(probe.commit, "0" * 40))
    try:
        assert "lab/model would stand for two commits" in probe.usual().stderr
    finally:
        pin.write_text(kept)


def test_a_dry_run_needs_no_network_torch_or_transformers(probe, tmp_path):
    for module in ("torch", "transformers", "huggingface_hub"):
        (tmp_path / f"{module}.py").write_text("raise ImportError('the DAG must not need this')")
    command = [sys.executable, "-m", "snakemake", "-n", "--config", "name=another"]
    env = {**probe.env, "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        command, cwd=probe.folder / "my out", env=env, capture_output=True, text=True, check=True
    )
    assert "rule fetch:" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--ref", "absent.en"], "absent.en"),
        (["--prompt", "translate"], "must hold {source}"),
        (["--lang", "German"], "German"),
        (["--out", "lab/model"], "would then be taken for the model"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(probe, options, message):
    done = probe.run(*options, out="unused")
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and message in line
    assert not (probe.folder / "unused").exists()


def test_a_failed_job_gives_its_cause(probe):
    done = probe.run(model="lab/typo", out="typo")
    assert done.returncode == 1
    assert "no such model on the hub" in done.stderr.splitlines()[-1]


def alive(processes):
    _, left = psutil.wait_procs(processes, timeout=3)
    return [process for process in left if process.status() != psutil.STATUS_ZOMBIE]


@contextmanager
def with_a_job_running(probe, out):
    """Yields the command's process, and all those under it."""

    def has_a_job():
        with suppress(psutil.NoSuchProcess):
            children = running.children(recursive=True)
            return any("job.py" in " ".join(child.cmdline()) for child in children)

    command = probe.command(model="tiny", out=out)
    with psutil.Popen(command, cwd=probe.folder, stderr=subprocess.PIPE, text=True) as running:
        wait_for(has_a_job)
        yield running, running.children(recursive=True)


def test_stopping_the_command_stops_its_jobs(probe):
    with with_a_job_running(probe, "stopped") as (running, started):
        running.terminate()
        assert "the same command goes on" in running.stderr.read()
    assert started and not alive(started)


def test_killing_the_command_ends_its_jobs(probe):
    with with_a_job_running(probe, "killed") as (running, started):
        # So that they cannot just finish.
        [snakemake] = (child for child in running.children() if "snakemake" in child.cmdline())
        snakemake.suspend()
        running.kill()
    left = alive(started)
    for process in left:
        process.kill()
    assert started and not left


def test_an_edited_config_is_never_replaced(probe, tmp_path):
    edited = (probe.folder / "my out/config.yaml").read_text().replace("samples: 10", "samples: 9")
    (tmp_path / "config.yaml").write_text(edited)
    assert "edited by hand" in probe.run(out=tmp_path).stderr
    assert (tmp_path / "config.yaml").read_text() == edited


def test_without_references_length_is_measured_against_the_source(probe):
    done = probe.run("--join", "2", model="tiny", out="no references")
    printed = " ".join(done.stdout.split())
    assert "of the sources' length" in printed, done.stderr
    assert "BLEU" not in printed and "Set `prompt`" in printed
    run = lengthlab.load(probe.folder / "no references/results/probe")
    assert not {"bleu", "chrf", "accuracy"} & set(run.scores["metric"])
    on_joins = where(run.scores, join=2)["decoder"]
    assert (
        set(on_joins)
        == {"shipped", "sample", "split"}
        == set(run.scores["decoder"]) - {"beam-1", "beam-4"}
    )
    scores = where(run.scores, decoder="beam-1", join=1, slice="all").set_index("metric")["value"]
    source_words = np.mean([len(source.split()) for source, _ in PAIRS])
    assert scores["length_ratio"] == pytest.approx(scores["length"] / source_words)


@contextmanager
def results_of(probe):
    with chdir(probe.folder / "my out"):
        config = yaml.safe_load((probe.folder / "my out/config.yaml").read_text())
        yield Results(Plan(config).designs[0])


@pytest.mark.parametrize(("inputs", "has_interval"), [(9, False), (10, True)])
def test_an_interval_needs_ten_inputs(probe, inputs, has_interval):
    with results_of(probe) as results:
        results.statistics = {
            key: select(statistics, np.arange(inputs))
            for key, statistics in results.statistics.items()
        }
        scores = where(results.scores, metric="length", slice="all")
    assert set(scores["low"].notna()) == {has_interval}


def planted(probe, beam, split=(1, 1, 1), noise=0.02, capped=0.0):
    """The findings if each join's outputs had this share of their references' length."""
    generator = np.random.default_rng(0)
    with results_of(probe) as results, patch(f"{findings.__module__}.off_task", lambda *_: None):
        for key, statistics in results.statistics.items():
            statistics["cap/reached"] = statistics["capped"] = 0 * statistics["length"]
            if shares := {"shipped": beam, "split": split}.get(key.decoder):
                words, share = statistics["reference_words"], shares[(1, 2, 4).index(key.join)]
                statistics["length"] = words * generator.normal(share, noise, len(words))
                is_capped = np.full(len(words), capped * (key.join == 2))
                statistics |= dict.fromkeys(("capped", "cap/reached", "cap/lacks_room"), is_capped)
                statistics["cap/ended_length"] = (1 - is_capped) * statistics["length"]
                statistics["cap/ended_wanted"] = (1 - is_capped) * words
        return " ".join(" ".join(finding) for _, finding in findings(results))


WORDS = sum(len(source.split()) for source, _ in PAIRS)
IN_FOURS = sum(len(source.split()) for source, _ in PAIRS[:40])  # The last two fill no input.


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        ((1, 1, 1), f"safe length is at least {IN_FOURS / 10:.0f} source words (4 sentences)"),
        ((1, 0.95, 0.5), f"is {WORDS / 21:.0f} source words (2 sentences). Output first falls"),
        ((1, 0.5, 1), f"is {WORDS / 42:.0f} source words (1 sentence). Output first falls"),
        ((0.8, 0.8, 1), "Output first runs long at n = 4"),
        ((1, 0.9, 0.5), "The result is unclear at n = 2, where the length ratio changes by -"),
        ((0.7, 0.7, 0.7), "no safe length: single sentences are already far too short"),
        ((1.4, 1.4, 1.4), "no safe length: single sentences are already far too long"),
    ],
)
def test_the_safe_length_follows_the_lengths(probe, shares, expected):
    assert expected in planted(probe, shares)


def test_a_clear_fall_of_about_the_tolerance_is_not_called_unclear(probe):
    assert "falls short, but it is unclear whether by over 10%" in planted(probe, (1, 0.9, 0.9))
    assert "unclear whether longer inputs change" in planted(probe, (1, 1, 1), noise=0.3)


def test_a_collapse_is_shown_even_with_too_few_inputs_to_judge_it(probe, monkeypatch):
    for module in ("diagnosis", "long_inputs"):
        monkeypatch.setattr(f"lengthlab.studies.probe.{module}.LEAST_INPUTS", 20)
    text = planted(probe, (1, 1, 0.2), noise=0)
    assert "is 0.20 at n = 4, but there are too few inputs to judge that: it takes 80 " in text


def test_a_join_that_falls_short_says_when_its_outputs_were_cut_off(probe):
    assert "the cap" not in planted(probe, (1, 0.5, 0.5))
    said = planted(probe, (1, 0.5, 0.5), capped=1.0)
    assert "one of these lengths comes from the cap, which leaves no room" in said
    assert "(2 sentences at a time), 100.0% of the outputs reached the cap" in said


@pytest.mark.parametrize(
    ("beam", "split", "verdict"),
    [
        ((1, 1, 0.5), (1, 1, 1), "restores the length"),
        ((1, 1, 0.5), (1, 1, 0.6), "does not restore the length"),
        ((1, 1, 1), (1, 1, 1), "keeps the length"),
        ((1, 1, 1), (1, 1, 0.6), "does not keep the length"),
    ],
)
def test_splitting_is_credited_only_when_it_helps(probe, beam, split, verdict):
    assert f"(`split`) {verdict}" in planted(probe, beam, split)


def test_bleu_after_splitting_is_not_offered_as_a_gain_over_single_sentences(probe):
    assert "joined text does not compare with BLEU on single sentences" in planted(probe, (1, 1, 1))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (lambda row: PAIRS[row][1], None),
        (lambda row: " ".join(PAIRS[row][1].split()[:3]), None),  # Too short is a finding.
        (lambda row: " ".join([PAIRS[row][1]] * 9), None),
        (lambda row: PAIRS[row][0], "It stays in the source's language"),
        (lambda row: PAIRS[row - 1][1], "unrelated"),
        (lambda row: " ".join(WORD_SALAD[row * 20 :][: len(PAIRS[row][1].split())]), "unrelated"),
        (lambda row: "I cannot help with that.", "unrelated"),
    ],
)
def test_only_a_model_that_does_its_task_gets_findings(probe, tmp_path, written, cause):
    copy = SimpleNamespace(folder=tmp_path)
    shutil.copytree(probe.folder / "my out", tmp_path / "my out")
    for path in tmp_path.glob("my out/results/probe/scores/*/*/outputs.txt"):
        path.write_text("".join(f"{written(row)}\n" for row in range(len(PAIRS))))
    with results_of(copy) as results:
        for statistics in results.statistics.values():
            statistics["empty"] = 0 * statistics["empty"]
        stated = [finding for _, finding in findings(results)]
    if cause:
        assert [cause in finding.evidence for finding in stated] == [True]
    else:
        assert len(stated) >= 3
