# A Ray cluster and the web page on one Docker host. See docs/clusters.md and docs/service.md.
name: evo

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  shm_size: 2gb # holds the object store, which is set to a little less
  environment: &environment
    RAY_AUTH_MODE: token # the default only from Ray 2.61 on
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 5
  start_period: 30s

services:
  head:
    <<: *node
    # No CPUs, so that actors never compete with the driver, which runs here.
    command: >-
      ray start --block --head --port=6379 --num-cpus=0
      --object-store-memory=1800000000 --dashboard-host=0.0.0.0 --disable-usage-stats
    ports:
      - 127.0.0.1:8265:8265 # dashboard and Jobs API
    volumes:
      - runs:/runs
    healthcheck:
      <<: *health
      test: [CMD, ray, health-check, --address, "localhost:6379"]

  worker:
    <<: *node
    command: >-
      ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-1}
      --object-store-memory=1800000000 --node-manager-port=6380
    depends_on:
      head:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 6380), 5)"]

  service:
    <<: *node
    # Every interface of the container, which is published on the host's loopback alone.
    command: evo serve --runs /runs --host 0.0.0.0 --port 8000 --address http://head:8265
    environment:
      <<: *environment
      EVO_TOKEN: ${EVO_TOKEN:-} # if empty, the service makes one and prints it in its log
    ports:
      - 127.0.0.1:${EVO_PORT:-8000}:8000
    volumes:
      - runs:/runs # at the same path as on the head, where the drivers run
    depends_on:
      head:
        condition: service_healthy
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/api/health"]

volumes:
  runs:
