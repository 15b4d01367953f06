"""A probe of a model that copies its sources, so that their loops are known beforehand."""

import pytest
from matplotlib.figure import Figure
from models.test_kinds import Copier, config, echo, make  # noqa: F401

from lengthlab.pipeline.plan import Plan
from lengthlab.studies.exhibits import study_figures, study_tables
from lengthlab.studies.results import Results

pytestmark = pytest.mark.usefixtures("echo")


@pytest.fixture
def exhibits_of(config, tmp_path):  # noqa: F811
    def exhibits(sources):
        (tmp_path / "my data/test.source").write_text("".join(f"{line}\n" for line in sources))
        plan = Plan(config)
        for score in plan.scores:
            make(score)
        results = Results(plan.designs[0])
        figures = study_figures(results.design, results.scores)
        return (
            {table.name: table.frame for table in study_tables(results)},
            {figure.name: figure for figure in figures if figure.rows},
        )

    return exhibits


SOUND = [f"the dog has {number} bones" for number in range(12)]


def test_it_shows_where_loops_start_and_how_their_share_grows(exhibits_of):
    loops = ["so " + "ha" * 20, "one two three four five " + "and on " * 6, "go " * 9]
    tables, figures = exhibits_of([*loops, *SOUND[3:]])
    listed = tables["examples-loops"][["sentence", "start", "repeats"]].to_numpy().tolist()
    assert listed == [[1, 2, "ha"], [2, 8, "and on"], [3, 2, "go"]]
    assert tables["loops"][["looping", "loop_start"]].to_numpy().tolist() == [[3 / 12, 4]]
    assert tables["decoders"].set_index("decoder")["looping"]["beam-2"] == 3 / 12

    [[panel]], ax = figures["loops"].rows, Figure().subplots()
    panel(ax)
    assert ax.lines[0].get_xydata().tolist() == [[2, 2 / 12], [4, 2 / 12], [8, 3 / 12]]


def test_it_lists_a_loop_of_line_breaks(exhibits_of, monkeypatch):
    def start(self, sources):
        written = [bytes(source).replace(b"!", b"\n" * 20) for source in sources]
        self.left = [[*output, self.end_token] for output in written]
        return self

    monkeypatch.setattr(Copier, "start", start)
    tables, _ = exhibits_of([SOUND[0], "the dog ran!", *SOUND[2:]])
    listed = tables["examples-loops"][["sentence", "start", "repeats"]].to_numpy().tolist()
    assert listed == [[2, 4, "(no text)"]]
    assert tables["loops"][["looping", "loop_start"]].to_numpy().tolist() == [[1 / 12, 4]]


def test_the_figures_need_the_statistics_that_they_read(config):  # noqa: F811
    plan = Plan(config)
    _, figures, _ = plan.summaries.values()
    assert plan.scores and {score.path for score in plan.scores} <= {
        need.path for need in figures.needs()
    }


def test_they_are_left_out_where_nothing_loops(exhibits_of):
    tables, figures = exhibits_of(SOUND)
    assert "decoders" in tables and not {"loops", "examples-loops"} & {*tables, *figures}
