# From the repository's root: docker build -f cluster/Dockerfile -t registry.example.com/care:0.1.0 .
# For a vLLM teacher, add: --build-arg EXTRAS=cluster,vllm
FROM python:3.12-slim-bookworm

# KubeRay's probes use wget, the cluster launcher rsync and ssh, and Triton a C compiler.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=cluster
ARG RAY_VERSION=2.61.0
COPY pyproject.toml README.md LICENSE /source/
COPY jobs /source/jobs
COPY care_model /source/care_model
RUN pip install --no-cache-dir "/source[${EXTRAS}]" "ray==${RAY_VERSION}"

# NVIDIA's runtime mounts the driver only into an image that asks for it.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENV RAY_USAGE_STATS_ENABLED=0 HF_HUB_DISABLE_TELEMETRY=1 VLLM_NO_USAGE_STATS=1
RUN useradd --create-home --uid 1000 ray
USER 1000
WORKDIR /home/ray

# Download the starter's backbone now, so that a new node needs no hub.
RUN python -c "from care_model import Scorer; Scorer.load()"
