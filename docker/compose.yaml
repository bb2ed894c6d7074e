# Kafka, two workers and simulated users: docker compose -f docker/compose.yaml up --build
# The HTTP API alone, with STREAM_HUCB_HTTP__KEY set: docker compose -f docker/compose.yaml up --build serve
name: stream-hucb

x-stream-hucb: &stream-hucb
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    STREAM_HUCB_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    # Inside a container, loopback cannot be reached through a published port.
    STREAM_HUCB_WORKER__METRICS_HOST: 0.0.0.0
    STREAM_HUCB_WORKER__METRICS_PORT: "9464"
  volumes:
    - ../examples/demo.toml:/etc/stream-hucb.toml:ro
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.1.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_ABORT_TIMED_OUT_TRANSACTION_CLEANUP_INTERVAL_MS: "1000"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  worker-1: &worker
    <<: *stream-hucb
    command: [run, -c, /etc/stream-hucb.toml]
    ports: ["127.0.0.1:9464:9464"]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/ready')"]
      interval: 5s
      start_period: 3m

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:9465:9464"]

  traffic:
    <<: *stream-hucb
    command: [traffic, -c, /etc/stream-hucb.toml, --rate, "100", --rounds, "360000"]
    depends_on:
      worker-1: { condition: service_healthy }
      worker-2: { condition: service_healthy }

  serve:
    <<: *stream-hucb
    # Started only when it is named.
    profiles: [serve]
    command: [serve, --data, /home/hucb/data, --port, "8080"]
    environment:
      STREAM_HUCB_HTTP__HOST: 0.0.0.0
      # Taken from the shell. Without it the server refuses to start.
      STREAM_HUCB_HTTP__KEY:
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["data:/home/hucb/data"]
    restart: unless-stopped
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/ready')"]
      interval: 5s
      start_period: 3m

volumes:
  data:
