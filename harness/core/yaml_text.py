"""Read YAML 1.2 that a user wrote, within limits on its size and depth, and write it."""

import io
import json
import re
import warnings
from functools import cache
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from harness.core.errors import ConfigError

MAX_YAML_BYTES = 4 * 2**20
MAX_DEPTH = 50

_BEFORE_THE_VALUE = re.compile(r"^[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)


class _Spelled:
    """A number that an option of text takes as it was typed, such as the name `1.10` or the revision `0123456`."""

    typed: str

    def __str__(self) -> str:
        return self.typed


class _Integer(_Spelled, int):
    pass


class _Decimal(_Spelled, float):
    pass


class _AsTyped(SafeConstructor):
    def number(self, node: ScalarNode) -> Any:
        is_whole = str(node.tag).endswith(":int")
        value = self.construct_yaml_int(node) if is_whole else self.construct_yaml_float(node)
        if str(value) == node.value:
            return value
        spelled = _Integer(value) if is_whole else _Decimal(value)
        spelled.typed = node.value
        return spelled


for _kind in ("int", "float"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.number)
for _kind in ("timestamp", "value"):  # YAML 1.2 has no dates, and its `=` is text
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsTyped.construct_scalar)


def parse_yaml(text: str, origin: str) -> Any:
    """The value of one document. `origin` names it in messages."""
    text = _BEFORE_THE_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text)  # as copied from a web page
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    try:
        with warnings.catch_warnings(action="ignore"):  # about an anchor's name being used again, which is allowed
            if (root := yaml.compose(text)) is None:
                return None
        _check(root, origin)
        return yaml.constructor.construct_document(root)
    except RecursionError as error:
        raise too_deep(origin) from error
    except (YAMLError, ValueError, TypeError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        hint = " Use spaces, not tabs." if "found character '\\t'" in problem else ""
        raise ConfigError(f"{origin} is not valid YAML: {problem}{hint}") from error


def dump_yaml(value: Any) -> str:
    """A JSON value as YAML that a reader of version 1.1, such as lm-eval's, takes rightly too."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.version = (1, 1)  # quotes `no` and `010`, and writes 1e-05 with a point
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(json.loads(json.dumps(value)), text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()


def too_deep(origin: str) -> ConfigError:
    return ConfigError(f"{origin} is nested more than {MAX_DEPTH} levels deep, or contains itself.")


def _check(root: Node, origin: str) -> None:
    @cache  # an alias is the node that it names, which is thus measured once however often it is used
    def written_out(node: Node, depth: int) -> int:
        if isinstance(node, ScalarNode):
            return len(node.value) + 1
        if depth > MAX_DEPTH:
            raise too_deep(origin)
        children = node.value
        if isinstance(node, MappingNode):
            _refuse_repeated_keys(node, origin)
            children = [each for pair in node.value for each in pair]
        return sum(written_out(child, depth + 1) for child in children) + 2

    if written_out(root, 1) > MAX_YAML_BYTES:
        raise ConfigError(
            f"{origin} holds more than the limit of {MAX_YAML_BYTES // 2**20} MiB once its aliases are written out."
        )


def _refuse_repeated_keys(mapping: MappingNode, origin: str) -> None:
    """YAML would silently keep the last."""
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, ScalarNode)):
        if key.value in seen:
            hint = f" Put `name:` among the {key.value}'s options." if key.value in ("method", "task") else ""
            raise ConfigError(f"{origin}, line {key.start_mark.line + 1} repeats '{key.value}'.{hint}")
        seen.add(key.value)
