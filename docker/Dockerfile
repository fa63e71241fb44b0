FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked \
    && TEAMLORE_CACHE_DIR=/cache target/release/teamlore admin fetch-models

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/teamlore teamlore
COPY --from=build /source/target/release/teamlore /usr/local/bin/
COPY --from=build --chown=teamlore /cache /var/cache/teamlore
ENV TEAMLORE_LISTEN=0.0.0.0:7411 TEAMLORE_DATA_DIR=/var/lib/teamlore TEAMLORE_CACHE_DIR=/var/cache/teamlore
USER 10001
WORKDIR /var/lib/teamlore
EXPOSE 7411
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:7411/readyz"]
ENTRYPOINT ["teamlore"]
CMD ["serve"]
