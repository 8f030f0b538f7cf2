apiVersion: 1
providers:
  - name: bidlab
    type: file
    options:
      path: /etc/grafana/dashboards
