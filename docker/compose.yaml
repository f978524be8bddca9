# Two unequal clusters of Celery workers running the example DAGs. For trying out, not for production.
#   SECRET=$(openssl rand -hex 32) docker compose -f docker/compose.yaml up --build
# The UI is at http://127.0.0.1:8080, and the log of api-server shows the password of the user admin.
name: etlsched

x-airflow: &airflow
  image: airflow-etlsched
  build:
    context: ..
    dockerfile: docker/Dockerfile
  volumes:
    - ../dags:/opt/airflow/dags:ro
  environment:
    AIRFLOW__CORE__EXECUTOR: airflow_etlsched.CeleryExecutor
    AIRFLOW__CORE__PARALLELISM: "14"
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__FERNET_KEY: ""
    AIRFLOW__API__SECRET_KEY: ${SECRET:?set SECRET to a long random string}
    AIRFLOW__API_AUTH__JWT_SECRET: ${SECRET}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${SECRET}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${SECRET}@redis:6379/0
    AIRFLOW__ETLSCHED__INTERCHANGEABLE_POOLS: '{"fast": {"speed": 2, "queue": "default"}, "slow": {"queue": "slow"}}'
  depends_on:
    init: {condition: service_completed_successfully}
    redis: {condition: service_started}

services:
  postgres:
    image: postgres:16
    environment: {POSTGRES_USER: airflow, POSTGRES_PASSWORD: "${SECRET}"}
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, airflow]
      interval: 3s
      retries: 20
  redis:
    image: redis:7
    command: [redis-server, --requirepass, "${SECRET}"]
  init:
    <<: *airflow
    command:
      - bash
      - -c
      - >-
        airflow db migrate
        && airflow pools set default_pool 6 "Tasks that name no pool"
        && airflow pools set fast 4 "The fast cluster"
        && airflow pools set slow 4 "The slow cluster"
    depends_on:
      postgres: {condition: service_healthy}
  api-server:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]
  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
  scheduler:
    <<: *airflow
    command: [airflow, scheduler]
  fast-worker:
    <<: *airflow
    command: [airflow, celery, worker, --queues, default, --concurrency, "10"]
  slow-worker:
    <<: *airflow
    command: [airflow, celery, worker, --queues, slow, --concurrency, "4"]
    cpus: 0.5
