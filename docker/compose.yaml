# `make cluster` writes the secrets to docker/.env and starts this.
name: hfsweep

x-image: &image
  image: hfsweep:${HFSWEEP_DEVICE:-cpu}
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args: {DEVICE: "${HFSWEEP_DEVICE:-cpu}", TORCH_BACKEND: "${TORCH_BACKEND:-}"}
  init: true
  restart: unless-stopped

x-ray-environment: &ray-environment
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run make cluster}
  HFSWEEP_STORE: ${HFSWEEP_CLUSTER_STORE:-/srv/hfsweep/store}
  HFSWEEP_OFFLINE:
  # For a store on S3. A variable without a value is passed on only if it is set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  AWS_EC2_METADATA_DISABLED: ${AWS_EC2_METADATA_DISABLED:-true}

x-ray: &ray
  <<: *image
  shm_size: 1gb
  volumes:
    - store:/srv/hfsweep/store
    - data:/srv/hfsweep/data
  healthcheck:
    test: [CMD, ray, health-check, --address, "head:6379"]
    interval: 30s
    timeout: 20s
    start_period: 300s

services:
  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_DB: mlflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make cluster}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mlflow]
      interval: 5s
      start_period: 300s

  mlflow:
    <<: *image
    command: >-
      mlflow server --host 0.0.0.0 --port 5000 --workers 1
      --backend-store-uri postgresql+psycopg2://mlflow@postgres:5432/mlflow
      --artifacts-destination /srv/hfsweep/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?run make cluster}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    volumes:
      - artifacts:/srv/hfsweep/artifacts
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      # Not /health, which answers even when the host name is refused. Not a CMD list, which
      # Podman splits again at spaces.
      test:
        - CMD-SHELL
        - python -c "import urllib.request as r; r.urlopen('http://mlflow:5000/api/2.0/mlflow/experiments/search?max_results=1')"
      interval: 10s
      start_period: 300s

  head:
    <<: *ray
    command:
      - sh
      - -c
      - >-
        exec ray start --block --head --port 6379 --node-ip-address "$$(hostname -i)"
        --dashboard-host 0.0.0.0 --num-cpus 0 --num-gpus 0 --object-store-memory 500000000
    environment:
      <<: *ray-environment
      RAY_API_SERVER_ADDRESS: http://127.0.0.1:8265
      MLFLOW_TRACKING_URI: http://mlflow:5000
      HFSWEEP_MLFLOW_URL: http://127.0.0.1:5000
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      mlflow: {condition: service_healthy}

  worker:
    <<: *ray
    command:
      - sh
      - -c
      - >-
        exec ray start --block --address head:6379 --node-ip-address "$$(hostname -i)"
        --num-cpus ${HFSWEEP_WORKER_CPUS:-1} --object-store-memory 500000000
    environment: *ray-environment
    depends_on:
      head: {condition: service_healthy}

volumes:
  database:
  artifacts:
  store:
  data:
