"""Only admin may see the DAGs whose names start with "hr_", and outsider may see no runs or tasks."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuardedAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **options):
        if details and (details.id or "").startswith("hr_") and user.get_name() != "admin":
            return False
        if user.get_name() == "outsider" and options.get("access_entity"):
            return False
        return super().is_authorized_dag(user=user, details=details, **options)
