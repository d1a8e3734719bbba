FROM python:3.11-slim

COPY . /src
RUN pip install --no-cache-dir -c /src/constraints.txt /src && rm -r /src
RUN useradd --uid 10001 fragline && install -d -o fragline -m 700 /data

USER 10001
# Models are kept in the volume, so that a new container need not download them again.
ENV FRAGLINE_DATA=/data HF_HOME=/data/models
WORKDIR /data
VOLUME /data
EXPOSE 8420
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["python", "-I", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/readyz')"]
ENTRYPOINT ["fragline"]
CMD ["serve", "--host", "0.0.0.0"]
