"""An auth manager under which only admin may see the DAGs whose names contain "secret"."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class GuardedAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **options):
        if details and "secret" in (details.id or "") and user.get_name() != "admin":
            return False
        return super().is_authorized_dag(user=user, details=details, **options)
