# The base image for projects: docker build -t colonyforge .
FROM python:3.15-slim

RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap libgomp1 \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /source
COPY pyproject.toml requirements-dev.txt README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint requirements-dev.txt '.[all]' \
    && useradd --uid 10001 --home-dir /state --create-home colony

USER 10001
ENV HOME=/state COLONY_HOME=/state/colony HF_HUB_DISABLE_TELEMETRY=1 PYTHONUNBUFFERED=1
WORKDIR /project
EXPOSE 8000
ENTRYPOINT ["colony"]
CMD ["serve", "--host", "0.0.0.0"]
