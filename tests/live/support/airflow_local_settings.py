def task_instance_mutation_hook(task_instance):
    if task_instance.dag_id == "policy_queue":
        task_instance.queue = "routed"
    if task_instance.dag_id == "policy_pool":
        task_instance.pool = "away"
