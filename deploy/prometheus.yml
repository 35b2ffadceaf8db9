global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [/etc/prometheus/alerts.yml]
scrape_configs:
  # The service's name resolves to each of its containers, however many there are.
  - job_name: sandtrail
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 10s}
