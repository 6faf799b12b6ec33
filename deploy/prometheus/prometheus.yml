global: {scrape_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: pointsman
    static_configs: [{targets: ["pointsman:8080"]}]
