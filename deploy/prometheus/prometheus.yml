global: {scrape_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: pointsman
    static_configs: [{targets: ["pointsman:8080"]}]
    # Series by key, such as the budgets, need the admin key. A scrape of `server.admin_listen` needs none.
    authorization: {credentials_file: /run/secrets/admin_key}
