"""`harness data`: download a corpus, describe it, or write out its turns."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from harness import console
from harness.cli import flags
from harness.config.plan import load_plugins, parse_task_options, parse_work, required
from harness.config.request import Values, assignments, merge_request, require_sections
from harness.console import plain
from harness.data.dataset import Dataset
from harness.data.source import Source
from harness.errors import ConfigError
from harness.plugins import TASKS
from harness.runs.files import to_json, write_text

SPLITS = ("train", "validation", "test")

app = typer.Typer(help="Download a corpus, describe it, or write its turns with their ids.", no_args_is_help=True)
TaskName = Annotated[str | None, typer.Argument(metavar="[TASK]", help="The corpus; the same as --task.")]


@app.command()
def fetch(
    name: TaskName = None,
    task: flags.Task = None,
    plugins: flags.Plugins = None,
    data_dir: flags.DataDir = None,
) -> None:
    """Download a corpus and verify it."""
    dataset = _load(_request(name or task, plugins), data_dir, download=True)
    folder = Source(dataset.name, dataset.options, data_dir).folder
    count = sum(len(dataset.dialogues(split)) for split in SPLITS)
    console.show(f"{dataset.name} is ready: {count:,} dialogues" + (f" in {folder}" if folder.is_dir() else ""))
    console.show(f"Licence: {dataset.corpus.licence or 'not stated'}")


@app.command()
def show(
    name: TaskName = None,
    task: flags.Task = None,
    plugins: flags.Plugins = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    as_json: flags.Json = False,
) -> None:
    """Print a corpus's counts, strategies, licence and citation."""
    dataset = _load(_request(name or task, plugins, settings), data_dir)
    corpus = dataset.corpus
    credit = {
        "release": corpus.release,
        "licence": corpus.licence,
        "citation": corpus.citation,
        "note": corpus.caveat,
    }
    sizes, strategies = {}, {}
    for split in SPLITS:
        dialogues, examples = dataset.dialogues(split), dataset.examples(split)
        said = sum(len(dialogue.utterances) for dialogue in dialogues)
        sizes[split] = {"dialogues": len(dialogues), "utterances": said, "turns": len(examples)}
        counts = Counter(example.strategy for example in examples)
        strategies[split] = {str(label): counts[label] for label in corpus.strategies}
    if as_json:
        sys.stdout.write(to_json({"task": dataset.name, **credit, "splits": sizes, "strategies": strategies}, 2))
        return
    table = console.table(dataset.name, *SPLITS)
    for section in (sizes, strategies):
        for row in section["test"]:
            table.add_row(
                plain(row if section is sizes else f"  {row}"),
                *(f"{section[split][row]:,}" for split in SPLITS),
            )
    console.show(table, "", *(f"{key.capitalize()}: {value}" for key, value in credit.items() if value))


@app.command()
def export(
    name: TaskName = None,
    task: flags.Task = None,
    split: flags.Split = None,
    limit: flags.Limit = None,
    plugins: flags.Plugins = None,
    settings: flags.Set = None,
    data_dir: flags.DataDir = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.jsonl", help="By default, standard output.")] = None,
) -> None:
    """Write turns as JSONL. Add a `response` to each line, and `harness score` can read it."""
    if out and out.exists():
        raise ConfigError(f"{out} already exists. Choose another --out.")
    values = _request(name or task, plugins, settings, split=split, limit=limit)
    dataset, work = _load(values, data_dir), parse_work(values)
    lines = []
    for example in dataset.select(work.split, work.limit, dataset.options.turns_per_dialogue):
        turn = dataset.for_method(example.turn)
        record = {
            "id": turn.id,
            "dialogue": turn.dialogue,
            "description": turn.description,
            "user_emotion": turn.emotion,
            "history": [{"speaker": said.speaker, "text": said.text} for said in turn.history],
            "reference": example.reference,
            "gold_strategy": example.strategy,
        }
        lines.append(to_json(record))
    if out:
        write_text(out, "".join(lines))
        console.say(f"Wrote {len(lines):,} turns to {out}")
    else:
        sys.stdout.writelines(lines)


def _request(
    task: str | None, plugins: list[str] | None, settings: list[str] | None = None, **more: str | None
) -> Values:
    values = merge_request(None, assignments(settings or [], "--set"), {"task": task, "plugins": plugins, **more})
    require_sections(values, "a corpus", "task", "plugins", *more)
    return values


def _load(values: Values, data_dir: Path | None, download: bool = False) -> Dataset:
    load_plugins(values)
    task = TASKS.get(required(values, "task"))
    return Dataset.load(task, parse_task_options(task, values), data_dir, download)
