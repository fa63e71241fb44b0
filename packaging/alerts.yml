# Prometheus alert rules for the metrics at TEAMLORE_METRICS_LISTEN. Add this file to `rule_files`.
# They take all the replicas that Prometheus scrapes for one installation.
groups:
  - name: teamlore
    rules:
      - alert: TeamloreDown
        expr: absent(teamlore_build_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica answers Prometheus.
      - alert: TeamloreDatabaseDown
        expr: teamlore_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from PostgreSQL."
      - alert: TeamloreRequestsFailing
        expr: sum(rate(teamlore_requests_total{status=~"5.."}[5m])) / sum(rate(teamlore_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx."
      - alert: TeamloreRequestsSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(teamlore_request_seconds_bucket[5m]))) > 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: One request in 20 takes more than 2 seconds.
      - alert: TeamloreEmbedderDown
        expr: teamlore_embedder_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} gets no answer from its embedder, so it cannot search by meaning."
      - alert: TeamloreJobsFailing
        expr: teamlore_failing_jobs > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Background jobs fail on {{ $labels.instance }}. Its log has the errors.
      # For daily backups. The metric exists once `teamlore admin backup` or docker/backup.sh has taken one.
      - alert: TeamloreBackupOld
        expr: min(teamlore_last_backup_age_seconds) > 26 * 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The last backup was taken {{ $value | humanizeDuration }} ago.
      - alert: TeamloreVersionsDiffer
        expr: count(count by (version) (teamlore_build_info)) > 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The replicas run different versions, so an upgrade has not finished.
