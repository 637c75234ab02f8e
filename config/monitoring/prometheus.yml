# Scrapes a cluster that has admin_port = 30100 under [server]. Every front node reports the metrics of the whole
# cluster, except for the GPUs of other nodes. To get those too, add each node's admin port to the targets.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: baton
    static_configs:
      - targets: ["127.0.0.1:30100"]
        labels: {cluster: main}  # The dashboard's selector lists these.
