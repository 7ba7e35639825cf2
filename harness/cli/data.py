"""`harness data`: download a corpus, describe it, or write out its turns."""

import shlex
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import flags
from harness.cli.reports import show_json
from harness.core import console
from harness.core.console import plain
from harness.core.errors import ConfigError
from harness.core.storage import to_json, write_text
from harness.data.dataset import SPLITS, Dataset
from harness.data.task import Source
from harness.interop.lm_eval_export import export_task
from harness.runs.conversations import evaluated
from harness.runs.resolve.lookup import find_task, load_plugins
from harness.runs.resolve.request import Request
from harness.studies.corpus_summary import describe_corpus

OVERLAP_NOTE = (
    "Overlap ignores case, spaces and punctuation. A turn counts if train has it after the same utterance. "
    "task.drop_seen=true drops the dialogues, and task.drop_seen_turns=true every turn that is more than a greeting."
)

app = typer.Typer(help="Download a corpus, describe it, or write its turns with their ids.", no_args_is_help=True)
TaskName = Annotated[str | None, typer.Argument(metavar="[TASK]", help="The corpus; the same as --task.")]


class Format(StrEnum):
    JSONL = "jsonl"
    LM_EVAL = "lm-eval"


@app.command()
@flags.requesting("task", "plugin")
def fetch(
    request: Request,
    name: TaskName = None,
    data_dir: flags.DataDir = None,
) -> None:
    """Download a corpus and verify it."""
    dataset = _load(_of_corpus(request, name), data_dir, download=True)
    folder = Source(dataset.name, dataset.options, data_dir).folder
    count = sum(len(dataset.dialogues(split)) for split in SPLITS)
    console.show(f"{dataset.name} is ready: {count:,} dialogues" + (f" in {folder}" if folder.is_dir() else ""))
    console.show(f"Licence: {dataset.corpus.licence or 'not stated'}")


@app.command()
@flags.requesting("task", "plugin", "set")
def show(
    request: Request,
    name: TaskName = None,
    data_dir: flags.DataDir = None,
    as_json: flags.Json = False,
) -> None:
    """Print a corpus's counts, overlap with its training split, concepts, licence and citation."""
    found = describe_corpus(_load(_of_corpus(request, name), data_dir))
    if as_json:
        show_json(found)
        return
    table = console.table(found["task"], *SPLITS)
    for section, label in (("splits", "{}"), ("found_in_train", "{} found in train"), ("strategies", "  {}")):
        for row in next(iter(found[section].values()), ()):
            counts = (found[section].get(split, {}).get(row) for split in SPLITS)
            name = row if section == "strategies" else row.replace("_", " ")
            table.add_row(plain(label.format(name)), *("–" if count is None else f"{count:,}" for count in counts))
    lines = {kind: ", ".join(labels) for kind, labels in found["concepts"].items()}
    lines |= {key: found[key] for key in ("release", "licence", "citation")}
    notes = [*found["notes"], *([OVERLAP_NOTE] if found["found_in_train"] else [])]
    console.show(table, "", *(f"{key.capitalize()}: {value}" for key, value in lines.items() if value))
    console.show(*(f"Note: {note}" for note in notes))


@app.command()
@flags.requesting("task", "split", "limit", "plugin", "set")
def export(
    request: Request,
    name: TaskName = None,
    data_dir: flags.DataDir = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE|DIR", help="For JSONL a file, by default standard output.")
    ] = None,
    format: Annotated[Format, typer.Option(case_sensitive=False)] = Format.JSONL,
) -> None:
    """Write turns as JSONL, which `harness score` reads once each has a `response`, or write an lm-eval task."""
    if format is Format.LM_EVAL:
        request = _of_corpus(request, name, "split", "limit", "method", "decoding", "score")
        folder = out or Path("lm_eval_tasks")
        exported, path = export_task(request, data_dir, folder)
        run = f"lm_eval --include_path {shlex.quote(str(folder))} --tasks {exported} --apply_chat_template"
        console.show(
            f"Wrote {path}. Where dialogue-harness is installed, run:",
            f"  {run} --model hf --model_args pretrained=NAME",
            "lm-eval cannot hold a model to a form, so compare its scores with runs under decoding.format=free.",
        )
        return
    if out and out.exists():
        raise ConfigError(f"{out} already exists. Choose another --out.")
    dataset, work = _load(_of_corpus(request, name, "split", "limit"), data_dir), request.selection()
    lines = []
    for example in evaluated(dataset, work.split, work.limit)[0]:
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
        lines.append(to_json(record | ({"goal": turn.goal} if turn.goal else {})))
    if dataset.corpus.caveat:
        console.say(dataset.corpus.caveat)
    if out:
        write_text(out, "".join(lines))
        console.say(f"Wrote {len(lines):,} turns to {out}")
    else:
        console.write("".join(lines))


def _of_corpus(request: Request, name: str | None, *sections: str) -> Request:
    request.require_only("a corpus", "task", "plugins", *sections)
    return replace(request, task=name or request.task)


def _load(request: Request, data_dir: Path | None, download: bool = False) -> Dataset:
    load_plugins(request)
    task = find_task(request)
    return Dataset.load(task, request.read(task.options, "task"), data_dir, download)
