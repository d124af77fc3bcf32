# Protem on PostgreSQL and Temporal, on one machine. docs/deployment.md says how to start it.
name: protem

x-protem: &protem
  build: .
  environment:
    PROTEM_DATABASE_URL: postgresql://protem:${PROTEM_DB_PASSWORD:?set it in .env}@postgres:5432/protem
    PROTEM_TEMPORAL_ADDRESS: temporal:7233
    PROTEM_TEMPORAL_NAMESPACE: protem
    PROTEM_TEMPORAL_UI_URL: http://127.0.0.1:8233
    PROTEM_PUBLIC_URL: ${PROTEM_PUBLIC_URL:-http://127.0.0.1:9191}
  volumes:
    - protem:/data
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-init: &after-init
  restart: unless-stopped
  # Longer than PROTEM_DRAIN_SECONDS.
  stop_grace_period: 20s
  depends_on:
    init: {condition: service_completed_successfully}

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]
  volumes:
    - ./deploy/compose:/deploy:ro

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      PROTEM_DB_PASSWORD: ${PROTEM_DB_PASSWORD:?set it in .env}
      TEMPORAL_DB_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which opens only after the first start has made the databases.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 60

  temporal-schema:
    <<: *temporal-tools
    command: [/deploy/temporal-schema.sh]
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it in .env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/protem.yaml
    volumes:
      - ./deploy/compose/temporal.yaml:/etc/temporal/config/dynamicconfig/protem.yaml:ro
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-tools
    command: [/deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: protem
    depends_on:
      temporal: {condition: service_started}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: protem
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  init:
    <<: *protem
    command: [init]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  api:
    <<: [*protem, *after-init]
    command: [serve]
    ports: ["127.0.0.1:9191:9191"]
    ulimits:
      nofile: 65536
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:9191/readyz")
      interval: 5s
      start_period: 30s

  worker:
    <<: [*protem, *after-init]
    command: [worker]

volumes:
  postgres:
  protem:
