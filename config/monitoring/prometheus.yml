# Scrapes a cluster that has admin_port = 30100 under [server]. Its first node gives the figures of all. Add the
# workers for those of their GPUs.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: baton
    static_configs:
      - targets: ["127.0.0.1:30100"]
