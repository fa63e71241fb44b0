# ./start.sh writes .env and starts this. Settings for the server go in .env too.
name: teamlore

x-database: &database
  PGHOST: database
  PGUSER: teamlore
  PGPASSWORD: ${POSTGRES_PASSWORD:?run ./start.sh, which makes a password}

services:
  teamlore:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    restart: unless-stopped
    stop_grace_period: 70s
    env_file: .env
    environment:
      <<: *database
      TEAMLORE_DATABASE_URL: postgres://teamlore@database/teamlore
      TEAMLORE_PUBLIC_URL: ${TEAMLORE_PUBLIC_URL:-http://localhost:7411}
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["data:/var/lib/teamlore"]
    depends_on:
      database: { condition: service_healthy }

  database:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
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
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    init: true
    entrypoint: [bash, /backup.sh]
    command: [schedule]
    environment:
      <<: *database
      BACKUP_HOURS: ${BACKUP_HOURS:-24}
      BACKUPS_KEPT: ${BACKUPS_KEPT:-14}
    working_dir: /backups
    volumes: ["backups:/backups", "./backup.sh:/backup.sh:ro"]
    depends_on:
      database: { condition: service_healthy }

  caddy:
    image: caddy:2
    profiles: [tls]
    restart: unless-stopped
    command: caddy reverse-proxy --from ${TEAMLORE_PUBLIC_URL:-https://localhost} --to teamlore:7411
    ports: ["80:80", "443:443"]
    volumes: ["certificates:/data"]

volumes:
  data:
  database:
  backups:
  certificates:
