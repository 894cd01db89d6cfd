FROM python:3.14.11-slim-trixie AS build
RUN python -m venv /opt/burnish
COPY requirements/runtime.txt requirements/basler.txt /source/requirements/
RUN /opt/burnish/bin/pip install --no-cache-dir --require-hashes -r /source/requirements/runtime.txt
ARG BASLER=no
RUN if [ "$BASLER" = yes ]; then \
        /opt/burnish/bin/pip install --no-cache-dir --no-deps -r /source/requirements/basler.txt; \
    fi
COPY pyproject.toml README.md /source/
COPY shared /source/shared
COPY services /source/services
RUN /opt/burnish/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.14.11-slim-trixie
COPY --from=build /opt/burnish /opt/burnish
RUN useradd --uid 10001 --no-create-home burnish
# Kernels are compiled once for the host's processor, and cached in the cell directory.
ENV PATH=/opt/burnish/bin:$PATH HOME=/tmp USER=burnish NUMBA_CACHE_DIR=/cell/.kernels
USER 10001:10001
WORKDIR /cell
ENTRYPOINT ["burnish"]
CMD ["--help"]
