# ./start.sh writes .env and starts this. Settings for the server go in .env too.
name: teamlore

x-service: &service
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-database: &database
  PGHOST: database
  PGUSER: teamlore
  PGPASSWORD: ${POSTGRES_PASSWORD:?run ./start.sh}

services:
  teamlore:
    <<: *service
    image: ${SERVER_IMAGE:-teamlore-teamlore}
    build:
      context: ..
      dockerfile: docker/Dockerfile
    stop_grace_period: 70s
    env_file: .env
    environment:
      <<: *database
      TEAMLORE_DATABASE_URL: ${TEAMLORE_DATABASE_URL:-postgres://teamlore@database/teamlore}
      TEAMLORE_PUBLIC_URL: ${TEAMLORE_PUBLIC_URL:-http://localhost:${SERVER_PORT:-7411}}
    ports: ["127.0.0.1:${SERVER_PORT:-7411}:7411"]
    volumes: ["data:/var/lib/teamlore"]
    depends_on:
      database: { condition: service_healthy }

  database:
    <<: *service
    image: pgvector/pgvector:pg18
    shm_size: 1gb
    # The last two keep memories out of the log.
    command: >
      postgres -c shared_buffers=512MB -c work_mem=16MB -c random_page_cost=1.1 -c autovacuum_naptime=10s
      -c maintenance_work_mem=256MB -c log_error_verbosity=terse -c log_min_error_statement=panic
    environment:
      POSTGRES_USER: teamlore
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=teamlore]
      interval: 5s
      retries: 30

  backup:
    <<: *service
    image: pgvector/pgvector:pg18
    init: true
    stop_signal: SIGTERM
    entrypoint: [bash, /backup.sh]
    command: [schedule]
    environment:
      <<: *database
      BACKUP_HOURS: ${BACKUP_HOURS:-24}
      BACKUPS_KEPT: ${BACKUPS_KEPT:-14}
      EARLIER_DUMPS: /earlier
    working_dir: /backups
    volumes:
      # A folder of the host, which `down --volumes` cannot reach.
      - type: bind
        source: ${BACKUP_DIR:?run ./start.sh}
        target: /backups
        bind: { create_host_path: true }
      - backups:/earlier
      - ./backup.sh:/backup.sh:ro
    healthcheck:
      test: [CMD, bash, /backup.sh, check]
      interval: 10s
      start_period: 60s
    depends_on:
      database: { condition: service_healthy }

  caddy:
    <<: *service
    image: caddy:2
    profiles: [tls]
    command: caddy run --config /etc/caddy/Caddyfile
    environment:
      TEAMLORE_PUBLIC_URL: ${TEAMLORE_PUBLIC_URL:-https://localhost}
      HTTP_PORT: ${HTTP_PORT:-80}
      HTTPS_PORT: ${HTTPS_PORT:-443}
    ports: ["${HTTP_PORT:-80}:${HTTP_PORT:-80}", "${HTTPS_PORT:-443}:${HTTPS_PORT:-443}"]
    volumes: ["certificates:/data", "./Caddyfile:/etc/caddy/Caddyfile:ro"]

volumes:
  data:
  database:
  backups:
  certificates:
