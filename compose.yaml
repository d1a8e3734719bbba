# A whole cluster on one machine, to try and to adapt. docs/operations/cluster.md says how to start it.
name: fragline

x-fragline: &fragline
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    FRAGLINE_DATABASE_URL: postgresql://fragline:${POSTGRES_PASSWORD:?see docs/operations/cluster.md}@postgres/fragline
    FRAGLINE_SECRET_KEY: ${FRAGLINE_SECRET_KEY:?see docs/operations/cluster.md}
    # The port that `api` publishes below. A container's own name means nothing to its host.
    FRAGLINE_PUBLIC_URL: ${FRAGLINE_PUBLIC_URL:-http://127.0.0.1:8420}
    FRAGLINE_KAFKA: kafka:9092
    FRAGLINE_S3_URL: s3://fragline/media
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: fragline
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?see docs/operations/cluster.md}
  depends_on:
    postgres: {condition: service_healthy}
    kafka: {condition: service_healthy}
    minio: {condition: service_healthy}

services:
  api:
    <<: *fragline
    command: [serve, --host, 0.0.0.0, --role, "api,ingest"]
    ports: ["127.0.0.1:8420:8420"]
  windower:
    <<: *fragline
    command: [serve, --role, windower]
  scheduler:
    <<: *fragline
    command: [serve, --role, scheduler]
  worker:
    <<: *fragline
    command: [serve, --role, worker]

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: fragline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, fragline]
      interval: 5s
      retries: 24

  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      retries: 24

  # MinIO's own image is gone from Docker Hub, so this is the build that the tests use.
  minio:
    build:
      dockerfile_inline: |
        FROM mambaorg/micromamba:2
        USER root
        RUN micromamba create -y -p /opt/minio -c conda-forge minio-server
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/fragline && exec /opt/minio/bin/minio server /data"]
    environment:
      MINIO_ROOT_USER: fragline
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["minio:/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9000"]
      interval: 5s
      retries: 24

volumes:
  kafka:
  minio:
  postgres:
