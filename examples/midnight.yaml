# Two long loads and three small reports on four slots.
pools:
  - {name: default_pool, slots: 4}
dags:
  - dag_id: load
    tasks:
      - {task_id: extract, rows: 2000000, cost: 1m, cost_per_row: 0.0001}
      - {task_id: part1, upstream: [extract], cost: 20m, selectivity: 0.1}
      - {task_id: part2, upstream: [extract], cost: 20m, selectivity: 0.1}
      - {task_id: part3, upstream: [extract], cost: 25m, selectivity: 0.1}
      - {task_id: part4, upstream: [extract], cost: 15m, selectivity: 0.1}
      - {task_id: join, upstream: [part1, part2, part3, part4], cost: 5m, pool_slots: 2, blocking: true}
      - {task_id: publish, upstream: [join], cost: 1m, deadline: "06:00"}
  - dag_id: report
    tasks:
      - {task_id: query, cost: 2m}
      - {task_id: send, upstream: [query], cost: 30s}
runs:
  - {dag_id: load, run_id: eu, arrival: 0}
  - {dag_id: load, run_id: us, arrival: 0, rows: 3000000}
  - {dag_id: report, run_id: sales, arrival: 5m}
  - {dag_id: report, run_id: stock, arrival: 6m}
  - {dag_id: report, run_id: churn, arrival: 8m, duration_factor: {query: 1.5}}
