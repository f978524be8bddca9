def task_instance_mutation_hook(task_instance):
    if task_instance.dag_id == "policy_queue":
        task_instance.queue = "routed"
    if task_instance.dag_id == "policy_pool":
        task_instance.pool = "away"
    if task_instance.dag_id == "depth_hooked":
        task_instance.priority_weight = 20 if task_instance.task_id.endswith("second") else 10
