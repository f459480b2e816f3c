# Headless training, with no Isaac Sim. torch's wheels bring CUDA, so one image serves a CPU and a GPU.
FROM python:3.12-slim-bookworm

# g++ compiles the env step, and rsl_rl does not import without git.
RUN apt-get update && apt-get install -y --no-install-recommends g++ git && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir uv

ENV UV_PROJECT_ENVIRONMENT=/opt/venv UV_NO_CACHE=1 PATH=/opt/venv/bin:$PATH
WORKDIR /opt/liequad
# The dependencies come first, so that a change to the source keeps their layer.
COPY pyproject.toml ./
RUN uv sync --no-dev --no-install-project
COPY README.md LICENSE ./
COPY source source
RUN uv sync --no-dev --no-editable

# The id of whoever owns the mounted log folder.
ARG USER_ID=1000
RUN useradd --create-home --no-log-init --uid "$USER_ID" liequad
USER liequad
WORKDIR /home/liequad
RUN mkdir logs .cache
ENV PYTHONUNBUFFERED=1

# Training saves a checkpoint on this signal.
STOPSIGNAL SIGINT
CMD ["isaaclab", "train", "--task", "LieQuad-Hover"]
