import csv
import io
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import harness
from harness.metrics.paired import holm
from tests.support.helpers import write_lines
from tests.support.runs import prefers_longer, run
from tests.support.scripted import script, verdict
from tests.support.stub_server import completion

AWKWARD = '=[x] 50% of $a_b$ & #1 {\\input{secret}} <b>|^~"é ą 中\x1b[31m\nend'


def by_method(request):
    """Direct's replies miss the references, and the other methods' resemble them."""
    alike = "That sounds hard. What would you like to do?"
    by_opening = {
        "Strategy:": "Strategy: Question\nResponse: zzz",
        "<": f"<Question> {alike}",
        "Thought:": "Thought: They are low.\nSkill: none",
        "Response:": f"Response: {alike}",
    }
    return by_opening.get(request.prefill, alike)


@pytest.fixture
def runs():
    said = [{"role": "user", "content": "I feel low."}, {"role": "assistant", "content": "That sounds hard to me."}]
    own = write_lines(Path("own.jsonl"), [{"messages": said}] * 3)
    for model in ("small", "large"):
        for method in ("direct", "coct", "csim"):
            run(f"{model}-{method}", method=method, name=method, model=script(model, by_method))
    run("own", task=own, name="direct", model="scripted:small")


def table(cli, *flags):
    return cli("leaderboard --format json", *flags).json


def cells(found, column, board=0):
    scores = {(row["model"], row["name"]): row["boards"][board] for row in found["rows"]}
    return {key: each["cells"][column] for key, each in scores.items() if each}


def test_tasks_stand_side_by_side_and_rows_are_grouped_by_model(cli, runs):
    found = table(cli, "--task", "sample", "--task", "OWN.jsonl", "--metric", "bleu2", "--metric", "length")
    assert [(board["label"], list(board["columns"])) for board in found["boards"]] == [
        ("sample", ["bleu2", "length"]),
        ("own.jsonl", ["bleu2", "length"]),
    ]
    assert [row["model"] for row in found["rows"]] == ["scripted:large"] * 3 + ["scripted:small"] * 3 + ["Floors"] * 2
    both = [(row["model"], row["name"]) for row in found["rows"] if all(row["boards"]) and row["model"] != "Floors"]
    assert both == [("scripted:small", "direct")]


def test_best_and_second_best_are_marked_within_each_model(cli, runs):
    found = table(cli, "--task", "sample")
    places = {key: cell["place"] for key, cell in cells(found, "bleu2").items()}
    assert [places["scripted:small", name] for name in ("coct", "csim", "direct")] == [1, 1, 2]
    assert places["scripted:large", "coct"] == 1
    assert places["Floors", "constant"] is None
    assert not any(cell["place"] for cell in cells(found, "length").values())
    assert cells(found, "bleu2")["scripted:small", "direct"]["behind_a_floor"]


def test_daggers_are_against_each_models_baseline_and_corrected_within_a_column(cli, runs):
    column = cells(table(cli, "--task", "sample", "--baseline", "Direct"), "rouge_l")
    tested = {key: cell for key, cell in column.items() if cell["p"] is not None}
    assert sorted(name for _, name in tested) == ["coct", "coct", "csim", "csim"]
    assert {key: cell["p_adjusted"] for key, cell in tested.items()} == holm({key: tested[key]["p"] for key in tested})
    lines = cli("leaderboard --format md --task sample --metric rouge_l --baseline direct").out.splitlines()
    marked = [line.split()[1] for line in lines if line.startswith("|") and "†" in line]
    assert sorted(marked) == ["coct", "coct", "csim", "csim"]
    against_floor = cells(table(cli, "--task", "sample", "--baseline", "constant"), "rouge_l")
    assert sum(cell["p"] is not None for cell in against_floor.values()) == 6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format md --baseline dircet", "Did you mean 'direct'"),
        ("--format md --metric blue2", "Did you mean 'bleu2'"),
        ("--task simple", "Did you mean 'sample'"),
        ("--no-samples", "needs --html"),
        ("--format csv --json", "Choose one"),
        ("--html runs", "did not write"),
        ("--figures runs/direct/config.json", "did not write"),
    ],
)
def test_bad_usage_is_refused(cli, flags, message):
    run("direct")
    outcome = cli(f"leaderboard {flags}")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_two_systems_with_one_name_never_share_a_line(cli):
    run("a", name="same", model=script("one", by_method))
    run("b", name="same", model="scripted:one", method="coct")
    assert len({row["name"] for row in table(cli)["rows"]}) == 4
    assert "own --name" in cli("leaderboard --baseline same").err


def test_a_name_stays_text_in_markdown_and_csv(cli):
    run("odd", name=AWKWARD)
    markdown = cli("leaderboard --format md").out
    assert len({line.replace("\\|", "").count("|") for line in markdown.splitlines() if line.startswith("|")}) == 1
    assert "<b>" not in markdown and "\x1b" not in markdown
    rows = list(csv.DictReader(io.StringIO(cli("leaderboard --format csv").out)))
    bleu = next(row for row in rows if row["metric"] == "bleu2" and row["model"] != "Floors")
    assert bleu["method"].startswith("'=[x] 50%")
    assert float(bleu["low"]) < float(bleu["value"]) < float(bleu["high"])


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize(
    ("form", "parts"), [("--baseline direct", [r"\textbf", r"\underline", r"\dagger"]), ("--plain", [])]
)
def test_the_latex_compiles_and_fits_the_page_whatever_the_names(cli, runs, form, parts):
    run("odd", name=AWKWARD + "".join(map(chr, range(0x21, 0x180))), judge="vowels")
    Path("table.tex").write_text(cli(f"leaderboard --format latex {form}").out)
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{table}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"],
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0 and r"Overfull \hbox" not in done.stdout, done.stdout
    assert all(part in Path("table.tex").read_text() for part in (*parts, "U+4E2D"))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_figures_are_written_as_svg_or_pdf(cli):
    run("odd", name=AWKWARD)
    harness.compare("runs/odd", "reference", judge=script("judge", prefers_longer))
    Path("runs/odd/train").mkdir()
    write_lines(Path("runs/odd/train/log.jsonl"), [{"step": step, "loss": 1 / step} for step in (1, 2, 3)])
    assert cli("leaderboard --figures figures").status == 0
    drawn = sorted(Path("figures").glob("*.svg"))
    for kind in ("sample-bleu2.", "against-tokens", "verdicts", "confusion", "agent_to_agent", "loss"):
        assert any(kind in path.name for path in drawn), kind
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in drawn)
    assert cli("leaderboard --figures figures --figure-format pdf").status == 0
    assert [path.read_bytes()[:4] for path in Path("figures").glob("*.pdf")] == [b"%PDF"] * len(drawn)


def test_a_table_takes_headings_and_short_labels_and_names_no_server(cli, server):
    server.answer = lambda body: completion(verdict(1, 1, 0, 1, 1))
    run("a", name=None, set={"method.examples": True}, judge="vowels")
    assert cli("score runs --json --judge", server.model).json["runs"].keys() == {"runs/a"}
    wide = cli("leaderboard --format latex --baseline direct")
    assert "satisfaction/openai:stub" in wide.out
    assert "127.0.0.1" not in wide.out
    assert "Choose fewer with --metric" in wide.err
    assert table(cli, "--metric", "b-2")["boards"][0]["columns"].keys() == {"bleu2"}
