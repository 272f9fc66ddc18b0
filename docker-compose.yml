# `docker compose up` runs one server. deploy/README.md describes the profile `scale`.

x-keys: &keys
  RECSERVE_API_KEYS: ${RECSERVE_API_KEYS:-}
  RECSERVE_READ_KEYS: ${RECSERVE_READ_KEYS:-}
  RECSERVE_EVENT_KEYS: ${RECSERVE_EVENT_KEYS:-}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: recserve
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-}

x-s3: &s3
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://seaweedfs:8333
  AWS_DEFAULT_REGION: us-east-1

x-store: &store
  <<: *s3
  RECSERVE_DATABASE_URL: postgresql://recserve@postgres/recserve
  PGPASSWORD: ${POSTGRES_PASSWORD:-}
  RECSERVE_ARTEFACTS: s3://recserve/models
  RECSERVE_DASK_SCHEDULER: tcp://dask-scheduler:8786
  RECSERVE_DATA_LOCATIONS: s3://recserve/data

x-scale: &scale
  profiles: [scale]
  init: true
  restart: unless-stopped

x-image: &image
  build: .
  read_only: true
  # A volume, since long uploads are spooled there and a tmpfs would count as memory.
  volumes: [/tmp]

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

x-after-store: &after-store
  postgres: {condition: service_healthy}
  seaweedfs: {condition: service_healthy}

x-replica: &replica
  <<: [*scale, *image]
  environment:
    <<: [*keys, *store]
    RECSERVE_MAX_RUNNING_JOBS: 0
    RECSERVE_WORKERS: ${RECSERVE_WORKERS:-1}
  networks: [front, database, files]
  depends_on: *after-store

services:
  recserve:
    <<: *image
    init: true
    restart: unless-stopped
    ports:
      - "${RECSERVE_PUBLISH:-127.0.0.1:8000}:8000"
    environment:
      # Without a key, the server makes one and prints it: docker compose logs recserve
      <<: *keys
      RECSERVE_DEMO: ${RECSERVE_DEMO:-true}
      RECSERVE_WORKERS: ${RECSERVE_WORKERS:-1}
    volumes:
      - models:/data/models
      - /tmp

  # Compose applies ${NAME:?} to every profile, so it would stop the single server too.
  secrets:
    profiles: [scale]
    image: caddy:2.11-alpine
    network_mode: none
    environment:
      RECSERVE_API_KEYS: ${RECSERVE_API_KEYS:-}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
      S3_SECRET: ${S3_SECRET:-}
    command:
      - sh
      - -c
      - ': "$${RECSERVE_API_KEYS:?set it in .env}" "$${POSTGRES_PASSWORD:?set it in .env}" "$${S3_SECRET:?set it in .env}"'

  proxy:
    <<: *scale
    image: caddy:2.11-alpine
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    ports:
      - "${PROXY_PUBLISH:-127.0.0.1:8080}:8080"
    volumes:
      - ./deploy/Caddyfile:/etc/caddy/Caddyfile:ro
    networks: [front]
    depends_on: [replica-1, replica-2, fitter]

  replica-1: *replica
  replica-2: *replica

  fitter:
    <<: [*scale, *image]
    command: [recserve, worker]
    environment: *store
    # It listens on no port.
    healthcheck: {disable: true}
    networks: [database, files, dask]
    depends_on:
      <<: *after-store
      dask-worker: {condition: service_started}

  postgres:
    <<: *scale
    image: postgres:18
    environment:
      POSTGRES_USER: recserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, recserve]
      interval: 5s
      start_period: 1m
    shm_size: 256m
    volumes:
      - postgres:/var/lib/postgresql
    networks: [database]
    depends_on: *after-secrets

  seaweedfs:
    <<: *scale
    image: chrislusf/seaweedfs:4.18
    # Only its S3 gateway asks for a key, so the other parts stay on loopback.
    command: >-
      server -s3 -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
      -volume.max=0 -master.volumeSizeLimitMB=1024 -master.volumePreallocate=false -master.telemetry=false
    environment: *s3-keys
    healthcheck:
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m
    volumes:
      - seaweedfs:/data
    networks: [files, dask]
    depends_on: *after-secrets

  # Whoever can reach Dask can run code on it, so the replicas and the proxy are not on its network.
  dask-scheduler:
    <<: [*scale, *image]
    command: dask scheduler --host 0.0.0.0 --no-dashboard --dashboard-address 127.0.0.1:8787
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8787/health')"]
      interval: 5s
      start_period: 1m
    networks: [dask]

  dask-worker:
    <<: [*scale, *image]
    command: >-
      dask worker tcp://dask-scheduler:8786 --nthreads 1 --memory-limit ${DASK_WORKER_MEMORY:-4GiB}
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *s3
    healthcheck: {disable: true}
    deploy:
      replicas: ${DASK_WORKERS:-2}
    networks: [dask]
    depends_on:
      dask-scheduler: {condition: service_healthy}

networks:
  front:
  database: {internal: true}
  files: {internal: true}
  dask: {internal: true}

volumes:
  models:
  postgres:
  seaweedfs:
