"""YAML with every scalar left as text, for the schema to convert.

YAML 1.1 would read `deadline: 18:30` as 1110, `run_id: 2027-01-04` as a date and `task_id: no` as false.
"""

from __future__ import annotations

from typing import Any

import yaml

from ..core.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 5_000_000  # after aliases are expanded


class _TextLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0].endswith((":merge", ":null"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise InputError(f"line {key.start_mark.line + 1}: key {key.value!r} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _as_text(loader: Any, node: Any) -> Any:
    return loader.construct_scalar(node)


for _tag in ("bool", "int", "float", "binary", "timestamp"):  # written out, as in `!!int 5`
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_text)


def load_yaml(text: str) -> object:
    try:
        _check_size(text)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        unseen = ""
        if error.problem_mark:
            near = "".join(text.splitlines()[max(error.problem_mark.line - 1, 0) : error.problem_mark.line + 1])
            unseen = " (replace tabs and no-break spaces with spaces)" if "\t" in near or "\xa0" in near else ""
        raise InputError(f"{line}not valid YAML: {error.problem}{unseen}") from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from None


def _check_size(text: str) -> None:
    values = 0
    open_collections: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in yaml.parse(text, _TextLoader):
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored[anchor] = values - before
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"nested deeper than the limit of {MAX_DEPTH}")
        if values > MAX_VALUES:
            raise InputError(f"more than the limit of {MAX_VALUES:,} YAML values: use JSON")
