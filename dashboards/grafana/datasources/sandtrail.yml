apiVersion: 1
datasources:
  - name: Sandtrail Prometheus
    uid: sandtrail-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
  # Whoever can open a board can send any query, so this role is only a sandtrail_auditor.
  - name: Sandtrail audit
    uid: sandtrail-audit
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: auditor
    jsonData:
      database: sandtrail
      sslmode: disable
      postgresVersion: 1400
    secureJsonData:
      password: $AUDITOR_PASSWORD
