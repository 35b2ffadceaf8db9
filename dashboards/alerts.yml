# Prometheus alert rules for workers that are scraped as the job "sandtrail".
groups:
  - name: sandtrail
    rules:
      - alert: SandtrailNoSlots
        expr: absent(sandtrail_host_slots > 0 and on (instance) sandtrail_worker_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No worker takes jobs. `worker status` says why."}
      - alert: SandtrailWorkerDown
        expr: up{job="sandtrail"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The worker at {{ $labels.instance }} does not answer."}
      - alert: SandtrailWorkerNotReady
        expr: sandtrail_worker_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The worker at {{ $labels.instance }} takes no jobs. Its /readyz says why."}
      - alert: SandtrailPostgresUnreachable
        expr: sandtrail_postgres_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The worker at {{ $labels.instance }} cannot reach Postgres, and runs nothing."}
      - alert: SandtrailRedisUnreachable
        expr: sandtrail_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The worker at {{ $labels.instance }} cannot reach Redis. Producers that cannot are refused."}
      - alert: SandtrailJobsWait
        expr: max by (priority) (sandtrail_queue_age_seconds{priority!="low"} > 300 or sandtrail_queue_age_seconds > 6 * 3600)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A {{ $labels.priority }} job has waited {{ $value | humanizeDuration }}. `worker status` says why."}
      - alert: SandtrailSealingLags
        expr: max(sandtrail_sealing_lag_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Events are not being sealed. Check that a worker has ledger.key, and read its log."}
      - alert: SandtrailWitnessDown
        expr: max by (witness) (sandtrail_witness_up) == 0
        for: 3m
        labels: {severity: warning}
        annotations: {summary: "The witness {{ $labels.witness }} is down or refuses to cosign. A sealing worker's log says why."}
      - alert: SandtrailJobErrors
        expr: sum(rate(sandtrail_jobs_total{status="error"}[10m])) / sum(rate(sandtrail_jobs_total[10m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of jobs end as errors, which are the fleet's fault."}
      - alert: SandtrailAttemptsLost
        expr: sum(increase(sandtrail_attempts_lost_total[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Attempts keep being lost. audit.executions has the reasons."}
      - alert: SandtrailSecurityEvents
        expr: sum by (type) (increase(sandtrail_security_events_total{type!="limit_exceeded"}[10m])) > 100
        labels: {severity: warning}
        annotations: {summary: "Many {{ $labels.type }} events. audit.security_events names the jobs."}
