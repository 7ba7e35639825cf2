"""How scores are written and compared in every table."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from functools import partial

from harness.core.records import PERSONA
from harness.metrics.intervals import gap
from harness.metrics.statistic import PER_CONVERSATION
from harness.runs.results.eligibility import FORMAT_FAILURES
from harness.runs.results.schema import Metric, Result, RunConfig, family

FAVOURED, FAILED = "‡", "§"
MARKS = {"judge_is_reward": FAVOURED, FORMAT_FAILURES: FAILED, "many_unscored": FAILED}
MEANINGS = {
    "judge_is_reward": "The judge was this run's training reward, so the score takes no rank.",
    FORMAT_FAILURES: "Over a fifth of the turns were format failures, so the score takes no rank.",
    "many_unscored": "Over a fifth of the turns are unscored, so the score takes no rank.",
}
SMALLEST_P = 0.001
SMALL = 0.1
ROUNDING_ERROR = 1e-9
NEGLIGIBLE_SHARE = 1e-6  # of a score; what an iterative fit, such as that of bias, leaves unsettled
RUBRIC = "rubric/"
OF_A_PERSONA = f"/{PERSONA}/"
OF_EARLIER = "/earlier"
"""It ends the name of a column whose scores follow an earlier definition."""
MINOR = ("bleu1", "bleu3", "bleu4", "distinct1", "tags")
MINOR_PARTS = r"/sentence(/|$)|^bertscore/(precision|recall)"
SHORT_NAMES = {
    "win_rate": "Wins",
    "accuracy": "Acc",
    "macro_f1": "MaF1",
    "bias": "bias",
    "adherence": "Adh",
    "bleu1": "B-1",
    "bleu2": "B-2",
    "bleu3": "B-3",
    "bleu4": "B-4",
    "bleu2/sentence": "B-2/s",
    "rouge_l": "R-L",
    "rouge_l/sentence": "R-L/s",
    "cider": "CIDEr",
    "meteor": "METEOR",
    "bertscore": "BERTScore",
    "bertscore/precision": "BERTScore-P",
    "bertscore/recall": "BERTScore-R",
    "perplexity": "PPL",
    "distinct1": "D-1",
    "distinct2": "D-2",
    "length": "words",
    "satisfaction": "Sat",
    "success": "Success",
    "turns": "Turns",
    "sale_to_list": "SL",
    "avg_len": "AvgLen",
    "rounds": "Rounds",
    "episode_reward": "Paid",
    "hit_cap": "at cap",
    "reached_target": "target",
}


def short_name(metric: str) -> str:
    if metric.endswith(OF_EARLIER):
        return f"{short_name(metric.removesuffix(OF_EARLIER))} (earlier)"
    if OF_A_PERSONA in metric:
        whole, _, persona = metric.partition(OF_A_PERSONA)
        return f"{short_name(whole)} ({persona})"
    return SHORT_NAMES.get(metric, metric.removeprefix(RUBRIC))


def full_name(heading: str) -> str:
    """A metric's name, from that or from its heading in a table."""
    known = (name + suffix for name in SHORT_NAMES for suffix in ("", OF_EARLIER))
    return next((name for name in known if short_name(name).lower() == heading.lower()), heading)


def without_address(text: str) -> str:
    """A server's URL says nothing to a paper's reader, and may be private."""
    return re.sub(r"@https?://[^\s#|]*", "", text)


def model_names(models: Iterable[str | None]) -> dict[str, str]:
    """Each model's shortest name that no other shares: without its owner and its server, if it can be."""
    forms = {model: without_address(model) for model in models if model}
    short = {model: re.split(r"[/:](?=[^/]*$)", bare, maxsplit=1)[-1] for model, bare in forms.items()}
    taken = Counter([*short.values(), *(bare for model, bare in forms.items() if bare != short[model])])
    return {
        model: next((each for each in (short[model], bare) if taken[each] == 1), model) for model, bare in forms.items()
    }


def is_minor(metric: str) -> bool:
    """Whether a table leaves it out until asked."""
    return family(metric) in MINOR or OF_A_PERSONA in metric or bool(re.search(MINOR_PARTS, metric))


def detailed(name: str, *details: object) -> str:
    """The name, with those of the details that are not empty in brackets."""
    stated = ", ".join(str(each) for each in details if each)
    return f"{name} ({stated})" if stated else name


def seeds_text(seeds: Iterable[int]) -> str:
    return f"seed {'+'.join(map(str, seeds))}"


def number(value: float | None, digits: int = 2, beside: float | None = None) -> str:
    """A reward may be on any scale, so a score too small for two decimals keeps two significant digits.

    An arm or an end of an interval needs only one, if it stands `beside` a score that is not small itself.
    """
    small = SMALL / 10 if abs(beside or 0) >= SMALL else SMALL
    if value and digits == 2 and max(ROUNDING_ERROR, NEGLIGIBLE_SHARE * abs(beside or 0)) < abs(value) < small:
        digits = 1 - math.floor(math.log10(abs(value)))
    return "N/A" if value is None else f"{value:.{digits}f}"


def with_interval(value: float | None, low: float | None, high: float | None, digits: int = 2) -> str:
    interval = "" if low is None else f" [{number(low, digits, value)}, {number(high, digits, value)}]"
    return number(value, digits) + interval


def score_text(metric: Metric | None, digits: int = 2) -> str:
    if metric is None or metric.value is None:
        return "N/A"
    return with_interval(metric.value, metric.low, metric.high, digits) + mark(metric.flags)


def mark(flags: Iterable[str]) -> str:
    """What follows a score that takes no rank."""
    return "".join(sorted({MARKS[flag] for flag in flags if flag in MARKS}))


def margin_text(metric: Metric) -> str:
    """Both arms where they differ, as when the metric's range cut one. Empty without an interval."""
    if metric.value is None or metric.low is None or metric.high is None:
        return ""
    up, down = metric.high - metric.value, metric.value - metric.low
    is_even = abs(up - down) < min(0.005, max(up, down) / 20 + ROUNDING_ERROR)
    arm = partial(number, beside=metric.value)
    return f"±{arm(max(up, down))}" if is_even else f"+{arm(up)}/-{arm(down)}"


def p_text(p: float | None) -> str:
    return f"<{SMALLEST_P}" if p is not None and p < SMALLEST_P else number(p, 3)


def unscored_text(metric: Metric) -> str:
    unit = "conversation" if PER_CONVERSATION in metric.signature else "turn"
    return f"{metric.unscored} {unit}{'s' * (metric.unscored != 1)} unscored"


def ceiling_notes(metrics: Iterable[tuple[str, Metric]]) -> list[str]:
    ceilings = dict.fromkeys((name, number(metric.ceiling)) for name, metric in metrics if metric.ceiling is not None)
    return [
        f"People's own replies get {value} in {name}. A higher score means more formulaic replies, not better ones."
        for name, value in ceilings
    ]


def beats(metric: Metric, floor: Metric | None) -> bool:
    """Whether a score is better than a floor's. Where there is nothing to compare, it passes."""
    if floor is None or floor.value is None or metric.value is None or metric.better == "neither":
        return True
    lead = float(gap(metric.value, floor.value))
    return lead > 0 if metric.better == "higher" else lead < 0


def heading(config: RunConfig, result: Result) -> str:
    settings = config.settings
    if settings.is_simulated:
        return f"{settings.subject} with {settings.user}"
    return f"{settings.subject} from {result.dialogues:,} dialogues"
