# The relay. docs/deployment.md describes running it with compose.yaml.
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/callguard && /opt/callguard/bin/pip install --no-cache-dir /source

FROM python:3.11-slim-bookworm
# Debian removes superseded package versions, so pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libegl1 libgl1 libgles2 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/callguard callguard \
    && chmod 700 /var/lib/callguard
COPY --from=build /opt/callguard /opt/callguard
ENV PATH=/opt/callguard/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
# The home directory holds the keys, the call records and any pulled model.
VOLUME /var/lib/callguard
WORKDIR /var/lib/callguard
ENTRYPOINT ["callguard"]
CMD ["relay"]
