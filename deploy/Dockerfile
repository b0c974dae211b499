# One image for the scheduler, the workers and the job. From the repository's root:
#   docker build --file deploy/Dockerfile --tag dask-frf:0.1.0 .
FROM python:3.15-slim

COPY pyproject.toml README.md /src/
COPY dask_frf /src/dask_frf
RUN pip install --no-cache-dir '/src[s3]' 'bokeh>=3.1' && useradd --uid 1000 --create-home forest

# The root file system may be read-only. Compiled kernels and spilled data go to /tmp.
ENV NUMBA_CACHE_DIR=/tmp/numba DASK_TEMPORARY_DIRECTORY=/tmp
USER 1000
WORKDIR /home/forest
CMD ["dask-frf", "--help"]
