"""The `etlsched` command."""
