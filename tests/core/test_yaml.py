"""Configuration files are YAML 1.2, so that values arrive as they were typed."""

from pathlib import Path

import pytest

from harness.core.options import OpenOptions, Options, option, parse
from harness.core.yaml_text import dump_yaml, parse_yaml
from harness.runs.resolve.lookup import find_task
from harness.runs.resolve.request import merge_request


def requested(text):
    Path("a.yaml").write_text(text)
    Path("a.csv").touch()
    return merge_request(Path("a.yaml"), {}, {"task": "a.csv"})


def task_options(request):
    return request.read(find_task(request).options, "task")


def test_labels_a_padded_number_and_norwegian():
    values = requested("limit: 010\ntask:\n  strategies: [Probe, Yes, No]\n  language: no\n  merge: yes\n")
    options = task_options(values)
    assert (list(options.strategies), options.language, options.merge) == (["Probe", "Yes", "No"], "no", True)
    assert values.selection().limit == 10


def test_a_list_in_a_setting_and_the_keys_of_a_mapping():
    listed = task_options(requested("").over({"task.strategies": "[On, off, 01, 1.10, 12:30, =]"}))
    assert list(listed.strategies) == ["On", "off", "01", "1.10", "12:30", "="]
    mapped = task_options(requested("task:\n  roles: {N: user, 007: agent}\n  drop_seen: off\n"))
    assert (mapped.roles, mapped.drop_seen) == ({"N": "user", "007": "agent"}, False)


class Mixed(OpenOptions):
    text: str = option("", "")
    texts: tuple[str, ...] = option((), "")
    rate: float = option(0, "")


@pytest.mark.parametrize("typed", ["1.10", "0123456", "1234e56", "2025-01-02", "NO", "1_000"])
def test_an_option_of_text_gets_what_was_typed(typed):
    options: Options = parse(Mixed, "", parse_yaml(f"text: {typed}\ntexts: [{typed}]\nrate: 1e-4", "It"))
    assert options.model_dump_json() == f'{{"text":"{typed}","texts":["{typed}"],"rate":0.0001}}'


def test_no_is_never_passed_to_another_library_as_a_true_text():
    options = parse(Mixed, "", parse_yaml("eager: no\ncache: On\nshare: 0.50", "It"))
    assert options.model_extra == {"eager": False, "cache": True, "share": 0.5}


def test_what_is_written_reads_back_the_same_in_either_version():
    value = {"z": ["no", "010", "1e5", "12:30", 1e-05, True, None], "a": {"text": "é: #x"}}
    written = dump_yaml(value)
    assert written.startswith("z:")
    assert parse_yaml(written, "It") == parse_yaml(f"%YAML 1.1\n---\n{written}", "It") == value
