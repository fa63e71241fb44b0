# The workspace with empty programs, so that the dependencies are built again only when a manifest changes.
FROM rust:1.95-bookworm AS outline
WORKDIR /source
COPY . .
RUN find . -type f ! -name Cargo.toml ! -name Cargo.lock ! -name lib.rs ! -name main.rs ! -name build.rs -delete \
    && find . -type d -empty -delete \
    && for file in $(find . -name '*.rs'); do echo 'fn main() {}' >"$file"; done

FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends jq
WORKDIR /source
COPY --from=outline /source .
RUN cargo build --release --locked
COPY . .
# Cargo goes by time, and the real files are older than the build above.
RUN find crates -name '*.rs' -exec touch {} + \
    && cargo build --release --locked \
    && packaging/notices.sh > THIRD-PARTY-NOTICES.txt

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/teamlore teamlore \
    && install --directory --owner=teamlore /var/cache/teamlore
COPY --from=build /source/target/release/teamlore /usr/local/bin/
COPY --from=build /source/THIRD-PARTY-NOTICES.txt /usr/share/doc/teamlore/
ENV TEAMLORE_LISTEN=0.0.0.0:7411 TEAMLORE_DATA_DIR=/var/lib/teamlore TEAMLORE_CACHE_DIR=/var/cache/teamlore \
    TEAMLORE_IN_CONTAINER=true
USER 10001
# Every model, and the managed PostgreSQL, which a first start installs. So no container downloads anything.
RUN teamlore admin fetch-models --model english \
    && teamlore admin fetch-models --model multilingual \
    && { teamlore serve --listen 127.0.0.1:0 --data-dir /tmp/first-start & } \
    && while [ ! -s /tmp/first-start/server.url ] && kill -0 $!; do sleep 1; done \
    && kill $! && wait $! && rm -r /tmp/first-start
VOLUME /var/lib/teamlore
WORKDIR /var/lib/teamlore
EXPOSE 7411
# The start period is for a long migration.
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:7411/readyz"]
ENTRYPOINT ["teamlore"]
CMD ["serve"]
