# A fleet on one machine: PostgreSQL, Temporal and its UI, the gateway and two
# workers. docs/deploying.md explains it.
#
#   export STRETTO_TOKEN=$(openssl rand -hex 32) ANTHROPIC_API_KEY=...
#   docker compose up --build --wait
name: stretto

x-stretto: &stretto
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    temporal-namespace: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:8421/readyz"]
    interval: 5s
    timeout: 8s
    retries: 6
    start_period: 15s

x-stretto-environment: &stretto-environment
  TEMPORAL_ADDRESS: temporal:7233
  STRETTO_STORE: postgres://stretto:${POSTGRES_PASSWORD:-not-a-secret}@postgres:5432/stretto?sslmode=disable
  STRETTO_STORE_KEY: ${STRETTO_STORE_KEY:-}
  STRETTO_HEALTH_LISTEN: ":8421"
  STRETTO_LOG_FORMAT: json

x-temporal-setup: &temporal-setup
  image: temporalio/admin-tools:1.32.0
  entrypoint: [/bin/sh, /setup.sh]
  volumes: ["./deploy/temporal-setup.sh:/setup.sh:ro"]

services:
  postgres:
    image: postgres:16.15-alpine3.24
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: stretto
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-not-a-secret}
      POSTGRES_DB: stretto
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it creates the database, the image listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stretto]
      interval: 2s
      retries: 30

  temporal-schema:
    <<: *temporal-setup
    command: [schema]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: stretto
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-not-a-secret}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.32.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: stretto
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-not-a-secret}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
    volumes: ["./deploy/temporal-dynamic-config.yaml:/etc/temporal/dynamic-config.yaml:ro"]
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 60

  temporal-namespace:
    <<: *temporal-setup
    command: [namespace]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.54.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true" # it is served over plain HTTP
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/healthz"]
      interval: 5s
      retries: 12

  gateway:
    <<: *stretto
    command: [serve, --no-worker]
    environment:
      <<: *stretto-environment
      STRETTO_LISTEN: ":8420"
      STRETTO_TOKEN: ${STRETTO_TOKEN:?set STRETTO_TOKEN, for example to the output of openssl rand -hex 32}
      STRETTO_ALLOWED_HOSTS: gateway
      STRETTO_TEMPORAL_UI: http://127.0.0.1:8233
    ports: ["127.0.0.1:8420:8420"]

  worker:
    <<: *stretto
    command: [worker]
    environment:
      <<: *stretto-environment
      STRETTO_AGENTS: /etc/stretto/agents.yaml
      STRETTO_SEARCH_ATTRIBUTES: "true"
      # Passed on from your shell, if it has them.
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
      OPENROUTER_API_KEY:
      OTEL_EXPORTER_OTLP_ENDPOINT:
    volumes:
      - ./deploy/agents.yaml:/etc/stretto/agents.yaml:ro
      - workspace:/workspace # one folder for all, since any worker may run a file tool
    stop_grace_period: 40s # longer than drain_timeout
    deploy: {replicas: 2}

volumes:
  postgres:
  workspace:
