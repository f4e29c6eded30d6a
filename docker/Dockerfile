# One image for CPUs and GPUs: PyPI's torch and Warp bring their own CUDA libraries.
FROM python:3.14-slim-bookworm

# SAPIEN and Genesis load the first three, videos are drawn with EGL, and Chromium tests the pages.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libx11-6 libxrender1 libgl1 libegl1 libopengl0 libgl1-mesa-dri chromium \
    && rm -rf /var/lib/apt/lists/*

# Open to every user, so that a container can run as whoever owns runs/ on the host.
RUN useradd --uid 1000 --create-home crosslab \
    && mkdir -p /home/crosslab/.cache /app/runs \
    && chmod 777 /home/crosslab /home/crosslab/.cache /app/runs

# The environment comes before the source, so that an edit does not install it again.
WORKDIR /app
COPY .python-version pyproject.toml constraints.txt README.md ./
COPY scripts/environment.sh scripts/
RUN for package in source/crosslab adapters/crosslab_adapters tasks/crosslab_tasks; do \
        install -D -m 644 /dev/null $package/__init__.py; done \
    && UV_NO_CACHE=1 PIP_NO_CACHE_DIR=1 bash scripts/environment.sh
COPY . .
RUN .venv/bin/python -m compileall -q source adapters tasks

ENV HOME=/home/crosslab USER=crosslab PATH=/app/.venv/bin:$PATH
USER crosslab
ENTRYPOINT ["crosslab"]
