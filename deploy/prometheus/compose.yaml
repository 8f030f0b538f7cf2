# Scrapes each part of deploy/compose.yaml.
global:
  scrape_interval: 2s
  evaluation_interval: 5s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: exchange
    static_configs:
      - targets: ["exchange:9464"]

  - job_name: bidders
    static_configs:
      - targets: ["tuned:8081", "rival:8081"]

  - job_name: controller
    static_configs:
      - targets: ["controller:9464"]
    # It passes on its bidders' series, which would then count twice.
    metric_relabel_configs:
      - source_labels: [__name__]
        regex: bidlab_bidder_.*
        action: drop
