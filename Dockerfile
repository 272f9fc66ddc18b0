FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY app app
RUN python -m venv /opt/recserve \
    && /opt/recserve/bin/pip install --quiet --no-cache-dir --constraint requirements.lock \
        ".[approximate,dask,demo,postgres,s3]"
RUN /opt/recserve/bin/recserve warm --prebuild /opt/recserve/kernels

FROM python:3.11-slim
COPY --from=build /opt/recserve /opt/recserve
# All that is written goes to the volume, so any user id will do, and the root may be read-only.
ENV PATH=/opt/recserve/bin:$PATH \
    HOME=/data/models \
    RECSERVE_PREBUILT_KERNELS=/opt/recserve/kernels \
    RECSERVE_MODELS=/data/models \
    RECSERVE_HOST=0.0.0.0
RUN install -d -m 1777 -o 10001 -g 10001 /data /data/models
USER 10001:10001
WORKDIR /data/models
VOLUME /data/models
EXPOSE 8000
# Unlike urllib, http.client ignores http_proxy, which Docker may set in every container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=10m \
    CMD python -I -c "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.getenv('RECSERVE_PORT') or 8000)); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"
CMD ["recserve", "serve"]
