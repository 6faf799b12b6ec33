apiVersion: 1
providers:
  - {name: Pointsman, type: file, options: {path: /etc/grafana/dashboards}}
