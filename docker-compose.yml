# A fleet on one host. Run deploy/make-env.sh first; docs/operations.md has the rest.
x-sandtrail: &sandtrail
  image: ${WORKER_IMAGE:-sandtrail/worker}
  pull_policy: never

x-engine: &engine ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 1m

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=2GB, -c, max_connections=200]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: sandtrail
      POSTGRES_DB: sandtrail
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-env.sh}
      # The image's own folder differs between versions, and from 18 on it refuses a volume at the earlier one.
      PGDATA: /data
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/data"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sandtrail]

  redis:
    image: ${REDIS_IMAGE:-redis:7}
    # The image's entry point puts its own server, Redis or Valkey, before these.
    command: [--appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?run deploy/make-env.sh}"]
    restart: unless-stopped
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  # This is the one service that acts as the database's owner. It also serves for commands, as in
  #   docker compose run --rm migrate worker status
  migrate:
    <<: *sandtrail
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args: [GO_IMAGE, NODE_IMAGE, BASE, VERSION]
    command:
      - sh
      - -ec
      - |
        worker migrate
        [ -e "$$SANDTRAIL_LEDGER_KEY" ] || { worker keys ledger require-signatures && worker keys ledger create; }
        [ -e "$$SANDTRAIL_SECRETS_KEY" ] || worker keys secrets create
    environment:
      SANDTRAIL_DATABASE_URL: postgres://sandtrail@postgres/sandtrail?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      SANDTRAIL_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
      SANDTRAIL_BLOBS_URL: ${SANDTRAIL_BLOBS_URL:-}
      SANDTRAIL_LEDGER_KEY: /keys/ledger.key
      SANDTRAIL_LEDGER_PUBLIC_KEY: /keys/ledger.key.pub
      SANDTRAIL_LEDGER_CHECKPOINTS: /checkpoints
      SANDTRAIL_SECRETS_KEY: /keys/secrets.key
      SANDTRAIL_API_WEBHOOK_KEYS: ${WEBHOOK_KEYS:-}
    volumes: ["keys:/keys", "checkpoints:/checkpoints"]
    depends_on:
      postgres: {condition: service_healthy}

  logins:
    image: ${POSTGRES_IMAGE:-postgres:17}
    command: [psql, --quiet, --host, postgres, --username, sandtrail, --file, /logins.sql]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      WORKER_PASSWORD: ${WORKER_PASSWORD:?run deploy/make-env.sh}
      API_PASSWORD: ${API_PASSWORD:?run deploy/make-env.sh}
      PRODUCER_PASSWORD: ${PRODUCER_PASSWORD:?run deploy/make-env.sh}
      AUDITOR_PASSWORD: ${AUDITOR_PASSWORD:?run deploy/make-env.sh}
    volumes: ["./deploy/logins.sql:/logins.sql:ro"]
    depends_on:
      migrate: {condition: service_completed_successfully}

  images:
    <<: *sandtrail
    command: worker images build --quiet ${RUNTIMES:-bash python node}
    volumes: [*engine]
    depends_on:
      migrate: {condition: service_completed_successfully}

  worker:
    <<: *sandtrail
    restart: unless-stopped
    # Stopping drains. Jobs that outlast this are lost, and run again.
    stop_grace_period: 2m
    environment:
      SANDTRAIL_DATABASE_URL: postgres://worker@postgres/sandtrail?sslmode=disable
      PGPASSWORD: ${WORKER_PASSWORD:?}
      SANDTRAIL_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
      SANDTRAIL_BLOBS_URL: ${SANDTRAIL_BLOBS_URL:-}
      SANDTRAIL_LEDGER_KEY: /keys/ledger.key
      SANDTRAIL_LEDGER_CHECKPOINTS: /checkpoints
      SANDTRAIL_SECRETS_KEY: /keys/secrets.key
      # All of the containers use one engine, so they are one host and share its limits.
      SANDTRAIL_HOST: ${SANDTRAIL_HOST:-compose}
      SANDTRAIL_SLOTS: ${SANDTRAIL_SLOTS:-}
      SANDTRAIL_MEMORY_BUDGET: ${SANDTRAIL_MEMORY_BUDGET:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    volumes: [*engine, "keys:/keys:ro", "checkpoints:/checkpoints"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9464/readyz"]
    depends_on:
      redis: {condition: service_healthy}
      logins: {condition: service_completed_successfully}
      images: {condition: service_completed_successfully}

  # It has no engine, and neither the ledger's key nor that of jobs' secrets. Make an API key with
  #   docker compose run --rm migrate worker keys create --actor NAME
  api:
    <<: *sandtrail
    command: [worker, api, --listen, ":8080"]
    restart: unless-stopped
    stop_grace_period: 30s
    user: nobody
    environment:
      SANDTRAIL_DATABASE_URL: postgres://api@postgres/sandtrail?sslmode=disable
      PGPASSWORD: ${API_PASSWORD:?}
      SANDTRAIL_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis
      SANDTRAIL_BLOBS_URL: ${SANDTRAIL_BLOBS_URL:-}
      SANDTRAIL_API_WEBHOOK_KEYS: ${WEBHOOK_KEYS:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
    ports: ["127.0.0.1:${API_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/readyz"]
    depends_on:
      redis: {condition: service_healthy}
      logins: {condition: service_completed_successfully}

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./dashboards/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: ${GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-env.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      AUDITOR_PASSWORD: ${AUDITOR_PASSWORD:?}
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./dashboards/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./dashboards/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus: {condition: service_healthy}
      logins: {condition: service_completed_successfully}

volumes:
  postgres:
  redis:
  keys:
  checkpoints:
  prometheus:
  grafana:
