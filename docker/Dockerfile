# One image for the Ray head, its workers and the MLflow server. Build it from the repository's top.
ARG BASE=python:3.11.14-slim-bookworm
FROM ${BASE}

# cpu or cuda. The CUDA build of torch brings its own libraries; the host supplies the driver.
ARG DEVICE=cpu
# With cuda: another build than the default, which needs driver 580; cu126 runs from driver 525.
ARG TORCH_BACKEND=""

# Without these, and the empty file in HOME below, Ray and MLflow call outside hosts.
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled:// \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HFSWEEP_DATA=/srv/hfsweep/data
# GKE mounts the driver and nvidia-smi under /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=/opt/wrapper:/opt/venv/bin:$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NUMBA_CACHE_DIR=/home/hfsweep/.cache/numba

WORKDIR /opt/hfsweep
COPY pyproject.toml constraints.txt ./
# The training step is compiled with g++, whose version the base image's release fixes.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv \
    && pip install --no-cache-dir uv==0.13.8 \
    && case "$DEVICE" in \
         cpu) export UV_TORCH_BACKEND=cpu ;; \
         cuda) if [ -n "$TORCH_BACKEND" ]; then export UV_TORCH_BACKEND="$TORCH_BACKEND"; fi ;; \
         *) echo "DEVICE must be cpu or cuda" && exit 1 ;; \
       esac \
    && uv pip install --python /opt/venv --no-cache --compile-bytecode \
         -c constraints.txt -r pyproject.toml --extra server --extra excel

COPY . .
RUN uv pip install --python /opt/venv --no-cache --compile-bytecode --no-deps . \
    && hfsweep shell-init --folder /opt/wrapper \
    && echo "export PATH=$PATH" > /etc/profile.d/hfsweep.sh \
    && useradd --create-home --uid 1000 hfsweep \
    && echo '{}' > /home/hfsweep/ray_bootstrap_config.yaml \
    && install -d -o hfsweep /srv/hfsweep/store /srv/hfsweep/data /srv/hfsweep/artifacts

USER 1000
CMD ["hfsweep", "--help"]
