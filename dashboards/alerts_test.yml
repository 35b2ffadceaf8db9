# For `promtool test rules`: a healthy fleet raises no alert, and a sick one raises each.
rule_files: [alerts.yml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'up{job="sandtrail", instance="w"}', values: 1x30}
      - {series: 'sandtrail_worker_ready{instance="w"}', values: 1x30}
      - {series: 'sandtrail_host_slots{instance="w", host="a"}', values: 4x30}
      - {series: 'sandtrail_postgres_up{instance="w"}', values: 1x30}
      - {series: 'sandtrail_redis_up{instance="w"}', values: 1x30}
      - {series: 'sandtrail_queue_age_seconds{priority="low"}', values: 0+60x30}
      - {series: 'sandtrail_sealing_lag_seconds', values: 1x30}
      - {series: 'sandtrail_witness_up{instance="w", witness="x"}', values: 1x30}
      - {series: 'sandtrail_witness_up{instance="keyless", witness="x"}', values: 0x30}
      - {series: 'sandtrail_jobs_total{status="succeeded"}', values: 0+1000x30}
      - {series: 'sandtrail_jobs_total{status="error"}', values: 0+1x30}
      - {series: 'sandtrail_attempts_lost_total', values: 0x20 50x10}
      - {series: 'sandtrail_security_events_total{type="limit_exceeded"}', values: 0+100x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
  - name: sick
    interval: 1m
    input_series:
      - {series: 'up{job="sandtrail", instance="gone"}', values: 0x30}
      - {series: 'sandtrail_worker_ready{instance="w"}', values: 0x30}
      - {series: 'sandtrail_host_slots{instance="w", host="a"}', values: 4x30}
      - {series: 'sandtrail_postgres_up{instance="w"}', values: 0x30}
      - {series: 'sandtrail_redis_up{instance="w"}', values: 0x30}
      - {series: 'sandtrail_queue_age_seconds{priority="high"}', values: 0+60x30}
      - {series: 'sandtrail_sealing_lag_seconds', values: 0+60x30}
      - {series: 'sandtrail_witness_up{instance="w", witness="x"}', values: 0x30}
      - {series: 'sandtrail_jobs_total{status="succeeded"}', values: 0+1000x30}
      - {series: 'sandtrail_jobs_total{status="error"}', values: 0+20x30}
      - {series: 'sandtrail_attempts_lost_total', values: 0+5x30}
      - {series: 'sandtrail_security_events_total{type="policy_rejected"}', values: 0+100x30}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SandtrailNoSlots"}', value: 1}
          - {labels: '{alertname="SandtrailWorkerDown"}', value: 1}
          - {labels: '{alertname="SandtrailWorkerNotReady"}', value: 1}
          - {labels: '{alertname="SandtrailPostgresUnreachable"}', value: 1}
          - {labels: '{alertname="SandtrailRedisUnreachable"}', value: 1}
          - {labels: '{alertname="SandtrailJobsWait"}', value: 1}
          - {labels: '{alertname="SandtrailSealingLags"}', value: 1}
          - {labels: '{alertname="SandtrailWitnessDown"}', value: 1}
          - {labels: '{alertname="SandtrailJobErrors"}', value: 1}
          - {labels: '{alertname="SandtrailAttemptsLost"}', value: 1}
          - {labels: '{alertname="SandtrailSecurityEvents"}', value: 1}
