# Three brokers and ZooKeeper. Clients on this machine use localhost:9092,localhost:9093,localhost:9094,
# and other containers broker-1:19092,broker-2:19092,broker-3:19092.

x-broker: &broker
  build: .
  depends_on:
    zookeeper:
      condition: service_healthy

x-settings: &settings
  KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181/wirebroker
  KAFKA_ZOOKEEPER_SESSION_TIMEOUT_MS: 6000
  KAFKA_ZOOKEEPER_CONNECTION_TIMEOUT_MS: 30000
  KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092
  KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT
  KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
  KAFKA_DEFAULT_REPLICATION_FACTOR: 3
  KAFKA_MIN_INSYNC_REPLICAS: 2
  # From the shell, if set there. With 8081, other containers find a schema registry at
  # http://broker-1:8081 and the like, and its password is the token.
  WIREBROKER_REGISTRY_PORT:
  WIREBROKER_HTTP_TOKEN:

services:
  zookeeper:
    image: zookeeper:3.9
    volumes: ["zookeeper-data:/data", "zookeeper-log:/datalog"]
    healthcheck:
      test: ["CMD", "bash", "-c", "echo > /dev/tcp/127.0.0.1/2181"]
      interval: 2s
      retries: 30

  broker-1:
    <<: *broker
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["broker-1:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-1:19092,HOST://localhost:9092

  broker-2:
    <<: *broker
    ports: ["127.0.0.1:9093:9092"]
    volumes: ["broker-2:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-2:19092,HOST://localhost:9093

  broker-3:
    <<: *broker
    ports: ["127.0.0.1:9094:9092"]
    volumes: ["broker-3:/var/lib/kafka/data"]
    environment:
      <<: *settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://broker-3:19092,HOST://localhost:9094

volumes:
  zookeeper-data:
  zookeeper-log:
  broker-1:
  broker-2:
  broker-3:
