# The gateway and the commands, without the monitor. examples/compose runs it with PostgreSQL.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --no-default-features --bin intentplane --bin intentplane-mcp --root /installed

FROM debian:bookworm-slim
# Certificates for servers and the identity provider, and curl for a health check.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp intentplane \
    && install --directory --mode 700 --owner intentplane /var/lib/intentplane
COPY --from=build /installed/bin/ /usr/local/bin/
USER 10001
# Mount the config's folder and /var/lib/intentplane/keys read-only.
ENV HOME=/tmp INTENTPLANE_HOME=/var/lib/intentplane INTENTPLANE_CONFIG=/etc/intentplane/intentplane.toml
EXPOSE 8700
# It starts only with --behind-proxy, or with --tls-cert and --tls-key.
ENTRYPOINT ["intentplane-mcp", "--listen", "0.0.0.0:8700"]
