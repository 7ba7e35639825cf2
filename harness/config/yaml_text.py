"""Read YAML that a user wrote, within limits on its size and depth."""

import re
from functools import cache
from typing import Any

import yaml

from harness.errors import ConfigError

MAX_YAML_BYTES = 4 * 2**20
MAX_DEPTH = 50

_BEFORE_THE_VALUE = re.compile(r"^[ \xa0-]*(?:[\w.-]+:[ \xa0]+)?", re.MULTILINE)


def parse_yaml(text: str, origin: str) -> Any:
    """The value of one document. `origin` names it in messages."""
    text = _BEFORE_THE_VALUE.sub(lambda found: found[0].replace("\xa0", " "), text)  # as copied from a web page
    try:
        if (root := yaml.compose(text, yaml.SafeLoader)) is None:
            return None
        _check(root, origin)
        return yaml.SafeLoader("").construct_document(root)
    except RecursionError as error:
        raise too_deep(origin) from error
    except (yaml.YAMLError, ValueError) as error:  # the latter for a date such as 2025-13-01
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        hint = " Use spaces, not tabs." if "found character '\\t'" in problem else ""
        raise ConfigError(f"{origin} is not valid YAML: {problem}{hint}") from error


def too_deep(origin: str) -> ConfigError:
    return ConfigError(f"{origin} is nested more than {MAX_DEPTH} levels deep, or contains itself.")


def _check(root: yaml.Node, origin: str) -> None:
    @cache  # an alias is the node that it names, which is thus measured once however often it is used
    def written_out(node: yaml.Node, depth: int) -> int:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1
        if depth > MAX_DEPTH:
            raise too_deep(origin)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node, origin)
            children = [each for pair in node.value for each in pair]
        return sum(written_out(child, depth + 1) for child in children) + 2

    if written_out(root, 1) > MAX_YAML_BYTES:
        raise ConfigError(
            f"{origin} holds more than the limit of {MAX_YAML_BYTES // 2**20} MiB once its aliases are written out."
        )


def _refuse_repeated_keys(mapping: yaml.MappingNode, origin: str) -> None:
    """YAML would silently keep the last."""
    seen = set()
    for key in (key for key, _ in mapping.value if isinstance(key, yaml.ScalarNode)):
        if key.value in seen:
            hint = f" Put `name:` among the {key.value}'s options." if key.value in ("method", "task") else ""
            raise ConfigError(f"{origin}, line {key.start_mark.line + 1} repeats '{key.value}'.{hint}")
        seen.add(key.value)
