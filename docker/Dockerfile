# Build from the repository's root: docker build -f docker/Dockerfile -t stream-hucb .
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY stream_hucb stream_hucb
RUN python -m venv /opt/stream-hucb && /opt/stream-hucb/bin/pip install --no-cache-dir .

FROM python:3.14-slim
COPY --from=build /opt/stream-hucb /opt/stream-hucb
RUN useradd --uid 10001 --create-home hucb
USER 10001
WORKDIR /home/hucb
# A volume that is mounted here takes this folder's owner.
RUN mkdir /home/hucb/data
ENV PATH=/opt/stream-hucb/bin:$PATH \
    NUMBA_CACHE_DIR=/home/hucb/.cache/numba \
    PYTHONUNBUFFERED=1
# Compiled now, so that a worker on the same type of CPU starts at once.
RUN python -c "from stream_hucb import Config, Processor; \
    Processor(Config(policy={'meta_paths': ['user>user>item', 'user>item>tag>item']})).warm_up()"
ENTRYPOINT ["stream-hucb"]
CMD ["--help"]
