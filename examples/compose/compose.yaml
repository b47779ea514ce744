# A gateway, the console and PostgreSQL on one host. README.md has the steps.
name: intentplane

x-intentplane: &intentplane
  image: intentplane
  pull_policy: never
  user: ${OWNER:?see README.md}
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  environment:
    # A socket needs no TLS. A database on another host does.
    DATABASE_URL: postgres://intentplane:${POSTGRES_PASSWORD:?see README.md}@%2Fvar%2Frun%2Fpostgresql/intentplane
    INTENTPLANE_LOG_FORMAT: json
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  volumes:
    - ./config:/etc/intentplane:ro
    - ./state:/var/lib/intentplane
    - ./state/keys:/var/lib/intentplane/keys:ro
    - socket:/var/run/postgresql
  depends_on:
    postgres:
      condition: service_healthy

services:
  gateway:
    <<: *intentplane
    command: [--behind-proxy]
    # Only this host's proxy, which has TLS, reaches the port.
    ports: ["127.0.0.1:8700:8700"]
    restart: unless-stopped
    # The drain's delay, the longest `call_timeout`, and a minute.
    stop_grace_period: 125s
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8700/readyz"]
      interval: 5s

  console:
    <<: *intentplane
    entrypoint: [intentplane, console, --listen, "0.0.0.0:7420", --behind-proxy, --no-link]
    ports: ["127.0.0.1:7420:7420"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:7420/readyz"]
      interval: 5s

  # For commands. Only it may write the keys and the config's signature.
  admin:
    <<: *intentplane
    profiles: [admin]
    entrypoint: [intentplane]
    volumes:
      - ./config:/etc/intentplane
      - ./state:/var/lib/intentplane
      - socket:/var/run/postgresql

  postgres:
    image: postgres:17
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: intentplane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
      POSTGRES_INITDB_ARGS: --auth=scram-sha-256
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/var/run/postgresql
    healthcheck:
      # While the database is being created, it listens on the socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, intentplane]
      interval: 2s
      retries: 30

volumes:
  database:
  socket:
