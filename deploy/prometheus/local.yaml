# Scrapes a run on this machine that was started with `--metrics-port 9464`.
global:
  scrape_interval: 1s
  evaluation_interval: 5s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: bidlab
    static_configs:
      - targets: ["127.0.0.1:9464"]
