"""One tiny run with all four kinds of study: its console, its page, and its files for a paper."""

import json
import re
import shutil
import subprocess
from html import unescape

import pandas as pd
import pytest
from support.latex import compiled, needs_latex
from support.project import TINY, Project
from support.warm import warm_python

import lengthlab

pytestmark = pytest.mark.slow
STUDIES = ("s", "lengths", "strings", "check")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    grid = {"percents": [50, 100], "beams": [1, 4], "samples": 3, "exact": {"budget": 50}}
    project = Project.with_own_files(tmp_path_factory.mktemp("report"), examples=[1, 2], **grid)
    references = project.folder / "my data/test.target"
    references.write_text(r"$5 & 10% <b>_{x} \end " + references.read_text())
    strings = {"editing": "copy", "train_size": 200, "test_size": 10}
    splits = {split: {**strings, "split": split} for split in ("train", "dev", "test")}
    project.config["corpora"]["copy_task"] = {"base": "copy", **splits}
    project.config["recipes"]["tiny"] = {**TINY, "max_steps": 60, "dev_metric": "perplexity"}
    shared = {"corpora": "talks", "recipe": "tiny", "examples": [2]}
    buckets = {"experiments": ["target"], "edges": [1, 25, 90], "min_pairs": 5, "min_sentences": 2}
    project.config["studies"] |= {
        "lengths": {"kind": "buckets", **shared, **buckets},
        "strings": {"kind": "editing", "corpora": "copy_task", "recipe": "tiny"},
        "check": {"kind": "probe", **shared, "joins": [2]},
    }
    project.config["plots"] = {"preset": "acl", "dpi": 60}
    project.save()
    done = subprocess.run(project.command(python=warm_python()), capture_output=True, text=True)
    project.console = done.stdout + done.stderr
    assert done.returncode == 0, project.console
    project.page = (project.results / "report.html").read_text()
    return project


def section(project, study):
    return project.page.split(f'<h2 id="study/{study}">')[1].split("<h2")[0]


def test_the_console_does_not_grow_with_the_jobs(project):
    assert int(re.search(r"total +(\d+)", project.console)[1]) > 60
    assert 0 < project.console.count("steps (") < 30
    assert "wildcards:" not in project.console
    assert re.findall(r"Findings of study (\w+)", project.console) == sorted(STUDIES)


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_opens_with_an_answer_a_figure_and_a_table_and_folds_the_rest(project, study):
    html = section(project, study)
    opening, _, folded = html.partition("<details")
    marks = ['class="answer"', "<figure", "<table", "Lengths are counted in"]
    assert [opening.count(mark) for mark in marks] == [1, 1, 1, 1]
    assert sorted(marks, key=opening.index) == marks
    [answer] = re.findall(r'class="answer">(.*?)</p>', opening)
    assert " ".join(unescape(answer).split()) in " ".join(project.console.split())
    assert "pieces" not in opening
    assert folded.rstrip().endswith("</details>") and 'class="fold" open' not in folded
    assert ('class="verdict' in folded) == (study != "check")
    if study == "check":  # Its model has not learned to translate.
        assert (html.count("<li>"), "There is no finding" in html) == (1, True)
    else:
        assert 3 <= html.count("<li>") <= 6
    assert ("German to English" in folded.split("</details>")[0]) == (study != "strings")


def test_users_text_stays_text(project):
    assert "10% &lt;b&gt;_{x}" in project.page
    assert "<b>_" not in project.page


def test_a_story_shows_what_was_scored_and_passes_over_a_gap(project):
    assert "&lt;unk&gt; is text that it cannot write" in section(project, "s")
    buckets = re.findall(r"<b>Trained on the target bucket (\d+-\d+)", section(project, "lengths"))
    assert buckets == ["2-25", "26-90"]


def test_each_stop_has_the_probability_of_that_shortened_reference(project):
    run = lengthlab.load(project.results)
    [(source, reference)] = run.outputs(study="s", view="prefix-50", decoder="beam-1", sentence=1)[
        ["source", "reference"]
    ].to_numpy()
    [path] = project.results.glob("stories/talks_prefix-50_*/story.json")
    told = json.loads(path.read_text())["sentences"]["2"]
    source_words, words = source.split(), reference.split()
    assert told["source"].split() == source_words[: -(-len(source_words) // 2)]
    shortened = [" ".join(words[:count]) for count in range(len(words) + 1)]
    tokens = run.model(study="s", view="prefix-50").score([source] * len(shortened), shortened)
    assert tokens["token"].str.endswith("@@").any()  # No stop may fall inside such a word.
    expected = tokens.groupby("sentence")["log_prob"].sum().tolist()
    assert [stop["log_prob"] for stop in told["stops"]] == pytest.approx(expected, abs=1e-3)
    assert [stop["last_words"] for stop in told["stops"]] == ["", *words]


def test_a_story_shows_each_decoders_stored_output(project):
    outputs = lengthlab.load(project.results).outputs(study="s", sentence=1)
    story = section(project, "s").split("Test sentence 2")[1]
    firsts = outputs.drop_duplicates(["view", "decoder"])
    assert len(firsts) == 2 * 4  # Each s has two beams, samples and exact search.
    for first in firsts.itertuples():
        text = re.escape(first.text) or r"<i>\(empty\)</i>"
        assert re.search(
            rf">{text}( <i>\([a-z ]+\)</i>)?</td><td[^>]*>{first.log_prob:.1f}<", story
        )
    assert re.findall(r"Test sentence (\d+)", section(project, "strings")) == ["1", "11", "21"]


def test_the_results_table_agrees_with_the_scores(project):
    table = pd.read_csv(project.results / "tables/s/results-talks-tiny.csv", index_col="s")
    rows = project.scores().query("study == 's' and metric == 'length_ratio'")
    rows = rows[rows["decoder"] != "reference"]
    assert len(rows) == 2 * 4
    for row in rows.itertuples():
        columns = [f"length_ratio_{row.decoder}{end}" for end in ("", "_low", "_high")]
        shown = table.loc[int(row.view.removeprefix("prefix-")), columns]
        assert shown.tolist() == pytest.approx([row.value, row.low, row.high])


@needs_latex
def test_a_paper_with_every_table_and_figure_has_no_overfull_box(project):
    def relative(pattern):
        return sorted(path.relative_to(project.results) for path in project.results.glob(pattern))

    tables = [path.with_suffix(".tex") for path in relative("tables/*/*.csv")]
    body = [
        rf"\begin{{{kind}}}[p]\centering\input{{{table}}}\end{{{kind}}}\clearpage"
        for table in tables
        for kind in ("table", "table*")
        if (project.results / table).read_text().count(r"\toprule") == 1
    ]
    assert len(body) > 2 * 10
    for width, kind in (("column", "figure"), ("page", "figure*")):
        figures = relative(f"figures/*/*-{width}*.pdf")
        assert len(figures) >= len(relative("figures/*/*.png")) > 15
        body += [
            rf"\begin{{{kind}}}[p]\includegraphics{{{figure}}}\end{{{kind}}}\clearpage"
            for figure in figures
        ]
    # A table in several parts may need several pages, which a float cannot have.
    body += [r"\onecolumn", *(rf"\input{{{table}}}\clearpage" for table in tables)]
    log, text = compiled(project.results, "\n".join(body))
    assert not re.findall(r"Overfull.*|Float too large.*", log)
    assert "$5 & 10% <b>_{x} \\end" in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("width", [360, 1400])
def test_figures_are_legible_and_links_work_in_a_browser(project, tmp_path, width):
    # Chromium's window cannot be as narrow as a phone, but a frame can.
    check = """<script>onload = () => { const page = frames[0].document
        page.querySelectorAll("details").forEach(details => details.open = true)
        document.title = JSON.stringify({
        images: [...page.images].map(image => image.naturalWidth > 0),
        scales: [...page.images].map(img => img.width / img.style.getPropertyValue("--inches")),
        links: [...page.links].map(link => !!page.getElementById(link.hash.slice(1))),
        fits: page.documentElement.scrollWidth <= frames[0].innerWidth}) }</script>"""
    frame = f'<iframe width="{width}" src="{(project.results / "report.html").as_uri()}"></iframe>'
    (page := tmp_path / "page.html").write_text(frame + check)
    options = ["--headless", "--no-sandbox", "--allow-file-access-from-files"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}"]
    command = ["chromium", *options, "--dump-dom", page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    seen = json.loads(re.search("<title>(.*?)</title>", dom)[1])
    assert (set(seen["images"]), set(seen["links"]), seen["fits"]) == ({True}, {True}, True)
    # At this many pixels an inch, 8-point type is over 9 pixels high. A wide figure scrolls.
    assert min(seen["scales"]) > 84
