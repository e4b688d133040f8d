# Any Debian image whose python3 is 3.11 or later and has venv and its C headers.
ARG BASE=docker.io/library/python:3.13-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY constraints.txt pyproject.toml setup.py MANIFEST.in README.md LICENSE ./
COPY spark_examples spark_examples
COPY wirebroker wirebroker
# An install goes on without the compiled modules, so the last command insists on them.
RUN python3 -m venv /opt/wirebroker \
 && /opt/wirebroker/bin/pip install --no-cache-dir -c constraints.txt . \
 && /opt/wirebroker/bin/pip uninstall -y pip setuptools \
 && /opt/wirebroker/bin/python -I -c "from wirebroker.server.process import IS_COMPILED; assert IS_COMPILED"

FROM ${BASE}
COPY docker /opt/wirebroker-docker
# Official Python images ship without bytecode, which this user could not write at a start.
RUN apt-get update \
 && apt-get install -y --no-install-recommends netcat-openbsd \
 && rm -rf /var/lib/apt/lists/* \
 && python3 -c "import compileall, sysconfig; \
compileall.compile_dir(sysconfig.get_path('stdlib'), maxlevels=1, quiet=2)" \
 && useradd --uid 1000 --gid 0 --home-dir /var/lib/kafka wirebroker \
 && sh /opt/wirebroker-docker/install / /opt/wirebroker/bin \
 && mkdir -p /var/lib/kafka/data /bitnami/kafka \
 && chown -R 1000:0 /var/lib/kafka /bitnami /etc/confluent/docker \
 && chmod -R g+w /var/lib/kafka /bitnami /etc/confluent/docker
COPY --from=build /opt/wirebroker /opt/wirebroker
ENV PATH=/opt/wirebroker/bin:$PATH
USER 1000
# The default data directory is ./data. docker/install links ./opt and the like to the root's.
WORKDIR /var/lib/kafka
VOLUME /var/lib/kafka/data
# The last two are the usual WIREBROKER_HTTP_PORT and WIREBROKER_REGISTRY_PORT, both off by default.
EXPOSE 9092 8080 8081
HEALTHCHECK --interval=5s --timeout=10s --start-period=60s CMD ["wirebroker-health"]
ENTRYPOINT ["wirebroker-entrypoint"]
