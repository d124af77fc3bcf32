FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY protem protem
RUN python -m venv /opt/protem \
    && /opt/protem/bin/pip install --no-cache-dir --constraint requirements.lock '.[postgres,mcp]'

FROM python:3.11-slim-bookworm
# `protem backup` and `protem restore` run pg_dump and pg_restore.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends postgresql-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data protem \
    && install --directory --owner protem --group protem --mode 0700 /data
COPY --from=build /opt/protem /opt/protem
ENV PATH=/opt/protem/bin:$PATH \
    PROTEM_DATA_DIR=/data \
    PROTEM_HOST=0.0.0.0 \
    PROTEM_LOG_FORMAT=json
USER 10001:10001
WORKDIR /data
EXPOSE 9191
ENTRYPOINT ["protem"]
CMD ["serve"]
