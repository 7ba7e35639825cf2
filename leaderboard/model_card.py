"""The README of a checkpoint on the Hub. It quotes no corpus, and names no local path or private server."""

from harness.leaderboard.cells import heading, is_minor, score_text
from harness.leaderboard.escaping import in_markdown
from harness.runs.resolve.checkpoint import ON_THE_HUB, Manifest
from harness.runs.results.eligibility import reviewed
from harness.runs.results.schema import Result, RunConfig

ELSEWHERE = "/local"
"""Stands for the folder that held a base model, so that its name is never taken for one on the Hub."""


def model_card(repo: str, manifest: Manifest, scored: tuple[RunConfig, Result] | None) -> str:
    """All that it is given must already be public."""
    from huggingface_hub import ModelCardData

    scored = scored and (scored[0], reviewed(scored[1]))
    bases = {role: str(model.settings["name"]).removeprefix("encoder:") for role, model in manifest.models.items()}
    on_the_hub = sorted({name for name in bases.values() if not name.startswith(f"{ELSEWHERE}/")})
    data = ModelCardData(base_model=on_the_hub or None, tags=["dialogue-harness", manifest.method])
    about = f"This is a checkpoint of the method {manifest.method}, trained on {manifest.task} by dialogue-harness."
    parts = [
        f"---\n{data.to_yaml()}\n---",
        f"# {in_markdown(repo.rpartition('/')[2])}",
        in_markdown(about),
        f"```sh\nharness run --checkpoint {repo} --task TASK\n```",
        "\n".join(
            f"- `{ON_THE_HUB}/{role}` was trained from {in_markdown(name.removeprefix(f'{ELSEWHERE}/'))}."
            for role, name in bases.items()
        ),
        *(_scores(*scored) if scored else ["It has not been evaluated."]),
        "## Notes",
        "\n".join(f"- {in_markdown(note)}" for note in (scored[1].notes if scored else manifest.notes)),
        "No file here holds text of the corpus, but a model can repeat what it was trained on. "
        "The licences of the corpus and of the base model apply.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _scores(config: RunConfig, result: Result) -> list[str]:
    rows = [["Metric", "This checkpoint", *(f"{name} (floor)" for name in result.floors)]]
    rows += (
        [name, score_text(metric), *(score_text(floor.get(name)) for floor in result.floors.values())]
        for name, metric in result.metrics.items()
        if metric.value is not None and not is_minor(name)
    )
    lines = [f"| {' | '.join(map(in_markdown, row))} |" for row in rows]
    lines.insert(1, f"|---{'|--:' * (len(rows[0]) - 1)}|")
    legend = f"{heading(config, result)}. Brackets hold 95% intervals over dialogues. A floor calls no model."
    return ["## Scores", in_markdown(legend), "\n".join(lines)]
