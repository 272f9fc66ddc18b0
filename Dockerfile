FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY app app
RUN python -m venv /opt/recserve \
    && /opt/recserve/bin/pip install --quiet --no-cache-dir --constraint requirements.lock \
        ".[approximate,dask,demo,postgres,s3]"

FROM python:3.11-slim
COPY --from=build /opt/recserve /opt/recserve
ENV PATH=/opt/recserve/bin:$PATH \
    HOME=/var/cache/recserve \
    RECSERVE_KERNEL_CACHE=/var/cache/recserve/kernels \
    RECSERVE_MODELS=/data/models \
    RECSERVE_HOST=0.0.0.0
RUN install -d -o 10001 -g 10001 /var/cache/recserve /data/models
USER 10001:10001
WORKDIR /data
# The cache stays writable, because a processor unlike the builder's compiles its own kernels once.
RUN recserve warm
VOLUME /data/models
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD python -c "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/ready' % os.getenv('RECSERVE_PORT', 8000))"
CMD ["recserve", "serve"]
