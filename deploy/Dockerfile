# Build from the repository's top:
#   docker build -f deploy/Dockerfile --target lean -t bidlab:lean .   # bidder, load and check
#   docker build -f deploy/Dockerfile --target full -t bidlab:full .   # every command

FROM python:3.11-slim-bookworm AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
# Runs, caches and compiled code go under /data, so the rest of the file system can be read-only.
ENV HOME=/data NUMBA_CACHE_DIR=/data/.cache/numba
RUN useradd --uid 10001 --home-dir /data --create-home bidlab
WORKDIR /data
ENTRYPOINT ["bidlab"]

FROM base AS wheel
COPY pyproject.toml README.md /source/
COPY bidder /source/bidder
COPY exchange /source/exchange
COPY replay /source/replay
RUN pip wheel --no-deps --wheel-dir /install /source
COPY constraints.txt deploy/requirements-lean.txt /install/

FROM base AS full
# Without its CPU build, torch would bring gigabytes of CUDA.
RUN --mount=from=wheel,source=/install,target=/install \
    pip install --constraint /install/constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch \
    && pip install --constraint /install/constraints.txt /install/*.whl
USER 10001

FROM base AS lean
RUN --mount=from=wheel,source=/install,target=/install \
    pip install --constraint /install/constraints.txt --requirement /install/requirements-lean.txt \
    && pip install --no-deps /install/*.whl
USER 10001
CMD ["bidder", "--host", "0.0.0.0"]
