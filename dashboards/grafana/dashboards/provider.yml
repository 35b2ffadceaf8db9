apiVersion: 1
providers:
  - name: sandtrail
    folder: Sandtrail
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
