# Untried: no image has been built from this file. From the root of a checkout:
#
#   docker build -f config/install/Dockerfile -t baton .
#   docker run --network host --stop-timeout 60 baton

FROM debian:12 AS build
COPY . /source
RUN BATON_BUILD=/build /source/scripts/package /baton.deb

FROM debian:12-slim
COPY --from=build /baton.deb /
RUN apt-get update && apt-get install --yes --no-install-recommends /baton.deb \
    && rm -rf /baton.deb /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/baton baton
USER baton
ENTRYPOINT ["baton"]
CMD ["up", "/etc/baton/baton.toml"]
