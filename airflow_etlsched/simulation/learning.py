"""Under `learn: true`, a policy plans with what finished runs have taught by then, as the executor does."""

from __future__ import annotations

from collections.abc import Mapping

from ..core.model.dag import Dag
from ..core.model.run import Run
from ..estimates.blueprint import Blueprint
from ..estimates.estimator import Estimator
from ..estimates.memory import Observation
from ..estimates.volumes import RowCounts
from .scenario import Arrival
from .templates import Template, estimate


class Beliefs:
    def __init__(self, pools: Mapping[str, float]) -> None:
        self._pools = pools
        self._estimator = Estimator()
        self._blueprints: dict[Template, Blueprint] = {}
        self._dags: dict[str, dict[Template, Dag]] = {}

    def dag_for(self, arrival: Arrival) -> Dag:
        template = arrival.template
        versions = self._dags.setdefault(template.name, {})
        dag = None if arrival.rows else versions.get(template)
        if dag is None:
            dag = estimate(self._estimator, self._blueprint(template), self._pools, arrival.rows)
            dag.dag_id = template.dag.dag_id
            if not arrival.rows:
                versions[template] = dag
        return dag

    def learn(self, arrival: Arrival, run: Run) -> None:
        blueprint = self._blueprint(arrival.template)
        observations = []
        for outline, truth, job in zip(blueprint.outlines, arrival.dag.tasks, run.jobs, strict=False):
            factors = arrival.factors(truth.task_id)
            seconds = {job.pool: [truth.costs[job.pool] * factor for factor in factors]} if factors else {}
            observations.append(Observation(truth.task_id, outline.operator, seconds, len(factors)))
        self._estimator.learn(blueprint, observations, arrival.rows or RowCounts())
        self._dags.pop(arrival.template.name, None)

    def _blueprint(self, template: Template) -> Blueprint:
        if template not in self._blueprints:
            self._blueprints[template] = template.blueprint_without_hindsight()
            self._blueprints[template].dag_id = template.name  # versions share what was learned
        return self._blueprints[template]
