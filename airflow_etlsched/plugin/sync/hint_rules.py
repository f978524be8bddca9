"""What a hints file says: rules that give hints to the tasks that they match."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import yaml

from ...core.errors import InputError
from ...core.parsing import shown
from ...estimates.hints import READERS, Hints
from ...simulation.yaml_text import load_yaml

SELECTORS = ("dag", "task", "tag")
EXAMPLE = '{dag: "dbt_*", hints: {cost: 5m}}'


@dataclass(slots=True)
class HintRule:
    hints: dict[str, Any]  # None takes back an earlier rule's hint
    line: int = field(compare=False)
    dag: str = "*"
    task: str | None = None
    tag: str | None = None


def rules_for_dag(rules: Iterable[HintRule], dag_id: str, tags: Collection[str]) -> list[HintRule]:
    return [rule for rule in rules if (rule.tag is None or rule.tag in tags) and fnmatchcase(dag_id, rule.dag)]


def fill_hints(hints: Hints, rules: Iterable[HintRule], task_id: str, is_first: bool) -> dict[str, int]:
    """Sets the hints that the task lacks from its DAG's rules. Returns the line of the rule that gave each."""
    last: dict[str, HintRule] = {}
    for rule in rules:
        if rule.task is None or fnmatchcase(task_id, rule.task):
            # As in `params`, a whole DAG's `rows` are those of its first tasks.
            last |= {key: rule for key in rule.hints if key != "rows" or is_first or rule.task is not None}
    lines = {}
    for key, rule in last.items():
        if getattr(hints, key) is None and rule.hints[key] is not None:
            setattr(hints, key, rule.hints[key])
            lines[key] = rule.line
    return lines


def read_rules(text: str) -> tuple[HintRule, ...]:
    found = load_yaml(text)
    if found is None:
        return ()
    root: Any = yaml.compose(text, yaml.CSafeLoader)  # only nodes know their lines
    if not isinstance(found, list):
        raise _problem(root, f"expected a list of rules such as - {EXAMPLE}")
    return tuple(map(_read_rule, found, root.value))


def _read_rule(given: object, node: yaml.Node) -> HintRule:
    if not isinstance(given, dict):
        raise _problem(node, f"expected a rule such as {EXAMPLE}")
    for key, value in given.items():
        if key not in (*SELECTORS, "hints"):
            raise _problem(node, f"unknown key {shown(key)}; a rule has {', '.join(SELECTORS)} and hints", key)
        if key in SELECTORS and not (isinstance(value, str) and value):
            raise _problem(node, f"{key} must be one name or pattern, not {shown(value)}", key)
    if not isinstance(given.get("hints"), dict):
        raise _problem(node, "a rule needs hints, as a mapping such as {cost: 5m}", "hints")
    hints = {}
    for key, value in given["hints"].items():
        if key not in READERS:
            raise _problem(node, f"unknown hint {shown(key)}; the hints are {', '.join(READERS)}", "hints", key)
        try:
            hints[key] = None if value is None else READERS[key](value)
        except InputError as problem:
            raise _problem(node, f"hint {key!r}: {problem}", "hints", key) from None
    return HintRule(hints, node.start_mark.line + 1, **{key: given[key] for key in SELECTORS if key in given})


def _problem(node: yaml.Node, message: str, *keys: object) -> InputError:
    """At the line of the last of the nested `keys` that is written there; one may be missing or merged in."""
    line = node.start_mark.line
    for key in keys:
        for name, value in node.value if isinstance(node, yaml.MappingNode) else ():
            if name.value == key:
                line, node = name.start_mark.line, value
    return InputError(f"line {line + 1}: {message}")
