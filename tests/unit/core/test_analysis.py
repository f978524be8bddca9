"""Ranks and weights against networkx, which shares no code with them."""

import networkx as nx
import pytest

from airflow_etlsched.core.model.analysis import stock_weights, upward_ranks
from airflow_etlsched.simulation.generate import Workload, generate
from tests.builders import scenario


@pytest.mark.parametrize("seed", range(3))
def test_ranks_are_longest_paths_and_weights_count_relatives(seed):
    for template in scenario(generate(Workload(dags=5, runs=1, largest_dag=40), seed)).templates.values():
        dag = template.dag
        graph = nx.DiGraph()
        for task in dag.tasks:
            graph.add_weighted_edges_from((task, after, task.shortest) for after in (*task.children, "end"))
        ranks, below, above = upward_ranks(dag), stock_weights(dag, "downstream"), stock_weights(dag, "upstream")
        for task in dag.tasks:
            onward = nx.descendants(graph, task)
            assert ranks[task] == pytest.approx(nx.dag_longest_path_length(graph.subgraph({task, *onward})))
            assert (below[task], above[task]) == (len(onward), len(nx.ancestors(graph, task)) + 1)
