apiVersion: 1
providers:
  - name: Burnish
    folder: Burnish
    type: file
    options:
      path: /etc/grafana/dashboards
