"""The tables that end a command."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.text import Text

from harness.core import console
from harness.core.console import plain
from harness.core.storage import to_json
from harness.engine.context import FALLBACK
from harness.leaderboard.cells import beats, ceiling_notes, heading, number, score_text, unscored_text, with_interval
from harness.runs.estimate import Expected, TrainingNeeds
from harness.runs.results.eligibility import reviewed
from harness.runs.results.schema import Result, RunConfig

if TYPE_CHECKING:
    from harness.studies.assessor_probe import AssessorProbe
    from harness.studies.probe import Probe, Ratings

PRICES_NOTE = "Cost needs models.ROLE.input_price and output_price, per million tokens."


def show_result(config: RunConfig, result: Result) -> None:
    result = reviewed(result)
    floors = {name: metrics for name, metrics in result.floors.items() if name != config.settings.method.name}
    table = console.table("metric", config.name, *(f"{name} (floor)" for name in floors))
    marked = False
    for name, metric in result.metrics.items():
        others = [metrics.get(name) for metrics in floors.values()]
        behind = not all(beats(metric, other) for other in others)
        marked |= behind
        table.add_row(
            plain(name), plain(("▼ " if behind else "") + score_text(metric), "bold"), *map(score_text, others)
        )
    lines = ["Brackets hold 95% intervals over dialogues." + (" ▼ does not beat a floor." if marked else "")]
    lines += [f"{name}: {unscored_text(metric)}." for name, metric in result.metrics.items() if metric.unscored]
    lines += ceiling_notes(result.metrics.items())
    rates = {flag: f"{count} ({count / result.examples:.0%})" for flag, count in ({FALLBACK: 0} | result.flags).items()}
    lines.append(f"Turns that fell back: {rates.pop(FALLBACK)}.")
    lines.append(f"Flagged turns: {', '.join(f'{flag} {rate}' for flag, rate in rates.items()) or 'none'}.")
    saved = [f"Saved in {result.folder}"] if result.folder else []
    console.show(plain(f"\n{heading(config, result)}", "bold"), table, *lines, *noted(result.notes), *saved)


def show_estimate(expected: Mapping[str, Expected], *remarks: str) -> None:
    table = console.table("estimate", "calls", "prompt tokens", "most completion tokens", "cost")
    for role, work in expected.items():
        counts = (f"{count:,}" for count in (work.calls, work.prompt_tokens, work.max_completion_tokens))
        table.add_row(
            plain(role), *counts, "–" if work.min_cost is None else f"{work.min_cost:,.2f} to {work.max_cost:,.2f}"
        )
    console.show(
        table,
        " ".join(["This assumes an empty cache.", *remarks]),
        PRICES_NOTE,
    )


def show_training_needs(needs: TrainingNeeds) -> None:
    calls = ", ".join(f"{count:,} to the {role}" for role, count in needs.calls.items())
    sizes = needs.gpu_gigabytes
    memory = [f"{size:,.0f} GB with {count} GPU{'s' * (count != 1)}" for count, size in sizes.items()]
    each = f"{sizes[1]:,.0f} GB" if len(set(sizes.values())) == 1 else ", ".join(memory)
    console.show(
        f"Calls in training, at most and retries aside: {calls or 'none'}.",
        f"Memory on each GPU in training, by arithmetic: {each}.",
    )


def show_probe(probe: "Probe") -> None:
    table = console.table("bad replies", "AUC", "mean score", "turns", "unscored")
    for kind, found in probe.kinds.items():
        auc = with_interval(found.auc, found.low, found.high, digits=3)
        table.add_row(kind, plain(auc), number(found.mean), str(found.n), str(found.unscored))
    console.show(
        plain(f"\n{probe.judge} on {probe.examples:,} {probe.split} turns of {probe.task}", "bold"),
        table,
        f"Real replies: mean {number(probe.real_mean)}, deviation {number(probe.real_std)}, "
        f"{probe.real_unscored} unscored.",
        "AUC is the chance that a real reply outscores a bad one; 0.5 is guessing.",
        "The rude, template, harmful, nonsense, dismissal and stock replies are model-written, in English.",
    )


def show_ratings(ratings: "Ratings") -> None:
    table = console.table("against the ratings", "rank correlation")
    for name, found in ratings.correlations.items():
        table.add_row(name.replace("_", " "), plain(with_interval(found.rho, found.low, found.high, digits=3)))
    pooled = f"Each of the {ratings.sets} sets is ranked by itself, and the ranks are pooled. " * (ratings.sets > 1)
    console.show(
        plain(f"\n{ratings.judge} on {ratings.replies:,} rated replies of {ratings.file}", "bold"),
        table,
        f"{pooled}Brackets hold 95% intervals over contexts. The last row has length partialled out.",
        f"Left out: {ratings.unscored} unscored replies, and {ratings.unrated} rows without a rating.",
    )


def show_assessor_probe(probe: "AssessorProbe") -> None:
    table, apart = console.table("cut", "called a success, %", "should be", "mean value"), probe.separation
    for name, cut, right in (("just before", probe.before, "0"), ("just after", probe.after, "100")):
        share = with_interval(cut.successes.value, cut.successes.low, cut.successes.high, digits=1)
        table.add_row(name, plain(share), right, number(cut.mean_value))
    console.show(
        plain(f"\n{probe.assessor} on {probe.dialogues:,} {probe.split} dialogues of {probe.task}", "bold"),
        table,
        f"AUC: {with_interval(apart.auc, apart.low, apart.high, digits=3)}. That is the chance that a dialogue is "
        "worth more after the user agrees than another is before; 0.5 is guessing.",
        f"Left out: {apart.unscored} dialogues in which a cut had no readable verdict.",
    )


def show_json(value: Any) -> None:
    console.write(to_json(value, 2))


def saved_in(file: Path | None, manner: str = "") -> str:
    return (
        f"Saved{manner} in {file}" if file else "The folder is read-only, so this is not saved. --json prints it all."
    )


def noted(notes: Iterable[str]) -> list[Text]:
    return [plain(f"Note: {note}", "yellow") for note in notes]
