"""Where the page draws each task of a DAG."""

from __future__ import annotations

from statistics import fmean
from typing import Any

import networkx as nx


def lay_out(tasks: list[dict[str, Any]]) -> None:
    """Adds `column` and `row` to the tasks that `describe` lists. Each stratum gets columns of its own."""
    by_id = {task["task_id"]: task for task in tasks}
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(by_id)
    graph.add_edges_from((parent, name) for name, task in by_id.items() for parent in task["upstream"])
    position = {name: number for number, name in enumerate(by_id)}

    def beside_its_parents(name: str) -> tuple[float, int]:
        return fmean([by_id[parent]["row"] for parent in graph.predecessors(name)] or [0]), position[name]

    column = 0
    for stratum in sorted({task["stratum"] for task in tasks}):
        inside = graph.subgraph(name for name, task in by_id.items() if task["stratum"] == stratum)
        for generation in nx.topological_generations(inside):
            for row, name in enumerate(sorted(generation, key=beside_its_parents)):
                by_id[name] |= {"column": column, "row": row}
            column += 1
