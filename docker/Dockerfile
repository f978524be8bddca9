ARG AIRFLOW_VERSION=3.4.1
FROM apache/airflow:${AIRFLOW_VERSION}

COPY --chown=airflow:0 pyproject.toml README.md LICENSE /tmp/etlsched/
COPY --chown=airflow:0 airflow_etlsched /tmp/etlsched/airflow_etlsched
# Naming Airflow keeps pip from changing its version.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/etlsched && rm -r /tmp/etlsched
