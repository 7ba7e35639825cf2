"""`harness compare` from start to end."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, Literal

from harness.core import options
from harness.core.errors import ConfigError
from harness.core.hashing import digest
from harness.core.options import option
from harness.core.settings import ScoreOptions
from harness.core.storage import write_file
from harness.engine.context import FALLBACK, Model, Trace
from harness.engine.engine import Engine
from harness.engine.filling import format_notes
from harness.engine.served import same_weights
from harness.judges import verdicts
from harness.metrics.satisfaction import JUDGE
from harness.metrics.tokens import tokenisers
from harness.runs.estimate import Expected, Meter, priced
from harness.runs.resolve.lookup import load_plugins
from harness.runs.resolve.models import check_backends, named_judge, require_language, unused_roles
from harness.runs.resolve.request import Request
from harness.runs.results.caveats import LOCAL_NOTE, flag_notes
from harness.runs.results.eligibility import takes_a_rank
from harness.runs.results.replies import REFERENCE
from harness.runs.scoring import signed
from harness.studies.comparing.differences import differences, judged_metrics, outcomes_by_cluster, share_dialogues
from harness.studies.comparing.pairwise import judge_pair, judge_pairs, make_pairs
from harness.studies.comparing.schema import (
    Comparison,
    Difference,
    comparison_files,
    keeps_comparisons,
    place_for_verdicts,
)
from harness.studies.comparing.sides import Side, describe, open_sides

FOR_A_JUDGE = ("limit", "score.criterion", "score.verdict_tokens", "models.")
UNRELIABLE_FLIP_RATE = 50
STRATEGY_NOTE = "The judge was told the gold strategy, which favours the reference."
REFERENCE_NOTE = (
    "The reference would score perfectly against itself, so overlap and strategies are not compared. "
    "For a judge's view of it, add --judge."
)
SEEDS_NOTE = "The intervals cover the choice of dialogues and, on a side with several seeds, the choice of seeds."
UNPAIRED_NOTE = "The runs group their turns into different dialogues, so there is no paired test."
ONE_SEED_NOTE = "Each side is one run, so the intervals cover the choice of dialogues and not of seeds."


class CompareOptions(ScoreOptions):
    criterion: Literal["quality", "strategy"] = option(
        "quality", "What the judge weighs: quality alone, or first how well the gold strategy is kept."
    )
    verdict_tokens: int = option(1024, "The most tokens in a judge's answer; at most a quarter of its window.", ge=8)


def require_judge_for(request: Request) -> None:
    for key in () if request.names("judge") else request.dotted():
        if key.startswith(FOR_A_JUDGE) and key != "models.judge.name":
            raise ConfigError(f"{key} has no effect without --judge.")


def _format_failures(letter: str, side: Side) -> list[str]:
    samples = [sample for run in side for sample in run.samples]
    fell_back, empty = (sum(flag in sample.flags for sample in samples) for flag in (FALLBACK, "empty_response"))
    note = f"{letter} fell back on {fell_back:,} of {len(samples):,} turns" + (
        f", with {empty:,} empty." if empty else "."
    )
    return [note] if fell_back else []


class Comparing:
    """Creating one checks all that is cheap to check. It loads and writes nothing."""

    def __init__(self, a: Path, b: str | Path, request: Request, seeds: bool, use_cache: bool) -> None:
        request.require_only("comparing runs", "score", "scorers", "models", "plugins", "limit")
        load_plugins(request)
        self._scorers, self._use_cache = request.scorers, use_cache
        self._a, self._b = open_sides(a, b, seeds)
        self.config = self._a[0].config
        self._options = request.over(self.config.settings.score.dotted()).read(CompareOptions, "score")
        self._backends = named_judge(JUDGE, request)
        if unused := unused_roles({"judge": JUDGE}, request):
            raise ConfigError(f"A comparison has no {unused[0]}.")
        if "score.gamma" in request.options:
            raise ConfigError(
                "Returns are compared as stored. Add those of another score.gamma to each run with `harness score` "
                "and its --judge, then compare without score.gamma."
            )
        if "score.probabilities" in request.options:
            raise ConfigError(
                "score.probabilities is for a judge's grades. Add those with `harness score`, then compare."
            )
        if self._backends:
            self._require_judge_fits()
            by_strategy = self._options.criterion == "strategy"
            self._pairs = make_pairs(self._a[0], self._b[0], by_strategy, request.selection().limit)
            check_backends(self._backends)
        require_judge_for(request)

    async def estimate(self) -> dict[str, Expected]:
        """The judge's work."""
        if not self._backends:
            raise ConfigError("Without --judge no model is called, so --dry-run has nothing to estimate.")
        meter = Meter(self._backends["judge"])
        async with Engine({"judge": meter}) as engine:
            for pair in self._pairs:
                await judge_pair(Model(engine, "judge", Trace(pair.id)), pair, self._verdict_tokens)
        return {"judge": priced(meter.tally, self._backends["judge"])}

    async def finish(self) -> Comparison:
        comparison = await (self._judged() if self._backends else self._paired())
        if comparison.file:
            write_file(comparison.file, comparison)
        return comparison

    async def _paired(self) -> Comparison:
        metrics, left_out = await differences(self._a, self._b, self._scorers, self._options)
        samples = self._a[0].samples
        notes = [SEEDS_NOTE if len(self._a) + len(self._b) > 2 else ONE_SEED_NOTE]
        notes = notes if share_dialogues([*self._a, *self._b]) else [UNPAIRED_NOTE]
        notes += [REFERENCE_NOTE] if self._b[0].stand_in == REFERENCE else []
        dialogues = len({sample.dialogue for sample in samples})
        examples = dialogues if self.config.settings.is_simulated else len(samples)
        folder = self._a[0].folder
        file = folder.comparisons / self._file_name("") if keeps_comparisons(folder) else None
        return self._comparison(
            metrics, notes, [], examples=examples, dialogues=dialogues, left_out=left_out, file=file
        )

    async def _judged(self) -> Comparison:
        pairs, settings, options = self._pairs, self.config.settings, self._options
        async with Engine(self._backends, use_cache=self._use_cache) as engine:
            judge, writes = engine.signature("judge"), self._backends["judge"].can("generate")
            recipe = (
                f"criterion:{options.criterion}|orders:both|tokens:{self._verdict_tokens}|{verdicts.SIGNATURE}"
                if writes
                else "by:reward"
                if self._backends["judge"].can("reward")
                else "by:satisfaction"
            )
            signature = signed(f"judge:{judge}|{recipe}", settings)
            file = place_for_verdicts(self._a[0].folder) / self._file_name(signature)
            earlier = comparison_files(self._a[0].folder, f"{file.stem}.jsonl")
            async with same_weights(file.with_suffix(".servers"), self._backends):
                judged = await judge_pairs(engine, pairs, self._verdict_tokens, file.with_suffix(".jsonl"), earlier)
        words = tokenisers(settings.task.language, options.tokenizer).length
        metrics = judged_metrics(pairs, judged, signature, words, options.resamples)
        if not writes:  # it sees one reply at a time, so there is no order
            del metrics["flip_rate"], metrics["first_chosen"]
        is_subset = len(pairs) < settings.turns.count
        is_unreliable = writes and (metrics["flip_rate"].value or 0) > UNRELIABLE_FLIP_RATE
        for metric in metrics.values():
            judges = [judge] if metric.judge else []
            flags = [*metric.flags, *self._a[0].flags(judges), *self._b[0].flags(judges), *(["subset"] * is_subset)]
            metric.flags = list(dict.fromkeys(flags + ["order_dependent"] * bool(judges and is_unreliable)))
            metric.p_adjusted = metric.p_adjusted if takes_a_rank(metric.flags) else None
        # From the verdicts, since a resumed comparison has not made all of its calls.
        formats = Counter(each.format for pair in judged for each in (pair.a_first, pair.b_first) if each.format)
        notes = {
            STRATEGY_NOTE: options.criterion == "strategy",
            LOCAL_NOTE: judge.startswith("local#"),
        }
        return self._comparison(
            metrics,
            [*(note for note, applies in notes.items() if applies), *engine.notes(), *format_notes({"judge": formats})],
            [judge],
            examples=len(pairs),
            dialogues=len({pair.dialogue for pair in pairs}),
            judge=signature,
            outcomes=outcomes_by_cluster(pairs, judged),
            flags=dict(Counter(flag for pair in judged for flag in (*pair.a_first.flags, *pair.b_first.flags))),
            file=file.with_stem(f"{file.stem}-{len(pairs)}") if is_subset else file,
        )

    def _comparison(
        self, metrics: dict[str, Difference], notes: list[str], judges: list[str], **fields: Any
    ) -> Comparison:
        a, b = self._a[0], self._b[0]
        protocols = a.config.settings.protocol, b.config.settings.protocol
        if protocols[0] and protocols[1] and (differing := options.differences(protocols[0], protocols[1])):
            listed = ", ".join(f"{key} ({one} against {other})" for key, (one, other) in differing.items())
            notes = [f"The runs also differ in {listed}.", *notes]
        of_a, of_b = a.config.provenance.notes, b.config.provenance.notes
        known = [note if note in of_b else f"A: {note}" for note in of_a]
        known += [f"B: {note}" for note in of_b if note not in of_a]
        return Comparison(
            a=describe(self._a, judges),
            b=describe(self._b, judges),
            turns=self.config.settings.turns.sha256,
            metrics=metrics,
            notes=[
                *notes,
                *_format_failures("A", self._a),
                *_format_failures("B", self._b),
                *known,
                *flag_notes(metrics.values()),
            ],
            **fields,
        )

    def _file_name(self, signature: str) -> str:
        a, b = describe(self._a), describe(self._b)
        parts = [b.name, *(backend.label for backend in self._backends.values())]
        stem = "-".join(re.sub(r"[^\w-]+", "-", part).strip("-")[-40:] for part in parts)
        return f"{stem}-{digest([a.runs, a.replies, b.runs, b.replies, signature])[:8]}.json"

    @property
    def _verdict_tokens(self) -> int:
        return min(self._options.verdict_tokens, self._backends["judge"].context_window // 4)

    def _require_judge_fits(self) -> None:
        settings, judge = self.config.settings, self._backends["judge"]
        if len(self._a) + len(self._b) > 2:
            raise ConfigError("A judge compares one run with one. Judge each seed, and the leaderboard pools them.")
        if self._scorers:
            raise ConfigError("--scorer adds a paired difference, so it has no effect with --judge.")
        if not judge.can("generate") and (settings.is_simulated or self._options.criterion == "strategy"):
            raise ConfigError(f"{judge.label} only rates single replies. Name a chat model with --judge.")
        if not any(sample.history for sample in self._a[0].samples):
            raise ConfigError(
                "A judge must see each reply's dialogue. Score the file again, with ids, --task and another --out."
            )
        require_language(self._backends, settings.task.language)
