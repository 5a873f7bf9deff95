# Any Debian image with `python` will do.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
RUN python -m venv /opt/evo
WORKDIR /source
COPY . .
# Ray's "default" extra adds the dashboard and the Jobs API, which KubeRay relies on.
# All the nodes of a cluster need one version: to match yours, build with --build-arg RAY_VERSION=2.52.0.
ARG RAY_VERSION=""
RUN /opt/evo/bin/pip install --no-cache-dir ".[all]" "ray[default]${RAY_VERSION:+==$RAY_VERSION}"

FROM ${BASE}
# KubeRay's health probes call wget. A new volume takes its owner from /runs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 evo \
    && install --directory --owner evo --group evo /runs
COPY --from=build /opt/evo /opt/evo
# For login shells, such as KubeRay's, which reset PATH.
RUN ln -s /opt/evo/bin/evo /opt/evo/bin/ray /usr/local/bin/
ENV PATH=/opt/evo/bin:$PATH \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled
USER 1000
WORKDIR /runs
CMD ["evo", "--help"]
