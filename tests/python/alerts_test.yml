# Each alert is quiet for ten healthy minutes, and fires in the bad ones that follow.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kubernetes-pods", app="pointsman"}', values: 1x10 0x30}
      - {series: 'up{job="kubernetes-pods", app="other"}', values: 0x40}
    alert_rule_test:
      - {alertname: PointsmanDown, eval_time: 10m}
      - alertname: PointsmanDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page, job: kubernetes-pods, app: pointsman}
            exp_annotations: {summary: "A gateway does not answer scrapes."}
  - interval: 1m
    input_series:
      - {series: 'up{job="pointsman"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: PointsmanDown, eval_time: 10m}
      - alertname: PointsmanDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page, job: pointsman}
            exp_annotations: {summary: "A gateway does not answer scrapes."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_requests_total{route="a", status="200"}', values: 0+100x40}
      - {series: 'pointsman_requests_total{route="a", status="502"}', values: 0+1x10 10+50x30}
    alert_rule_test:
      - {alertname: PointsmanErrors, eval_time: 10m}
      - alertname: PointsmanErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page, route: a}
            exp_annotations: {summary: "Over 5% of the requests on this route fail."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_refusals_total{reason="overloaded"}', values: 0x10 0+5x30}
    alert_rule_test:
      - {alertname: PointsmanOverloaded, eval_time: 10m}
      - alertname: PointsmanOverloaded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "The gateway is shedding load."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_backend_replicas_up{backend="m"}', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: PointsmanBackendDown, eval_time: 10m}
      - alertname: PointsmanBackendDown
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket, backend: m}
            exp_annotations: {summary: "Every replica of this backend is set aside."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_config_last_reload_successful', values: 1x10 0x30}
    alert_rule_test:
      - {alertname: PointsmanConfigRefused, eval_time: 10m}
      - alertname: PointsmanConfigRefused
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The config on disk is not in use, and a restart may fail."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_routing_failures_total{part="judge"}', values: 0x10 0+60x30}
    alert_rule_test:
      - {alertname: PointsmanRoutingDegraded, eval_time: 10m}
      - alertname: PointsmanRoutingDegraded
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket, part: judge}
            exp_annotations: {summary: "This part keeps failing, so the default route answers."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_shared_limits_failures_total', values: 0x10 0+5x30}
    alert_rule_test:
      - {alertname: PointsmanLimitsNotShared, eval_time: 10m}
      - alertname: PointsmanLimitsNotShared
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "Redis is down, so each replica counts limits for itself."}
  - interval: 1m
    input_series:
      - {series: 'pointsman_budget_used_ratio{key="team"}', values: 0.79x10 0.85x30}
      - {series: 'pointsman_team_budget_used_ratio{team="support"}', values: 0.79x10 0.85x30}
      - {series: 'pointsman_store_trouble{cause="disk_full"}', values: 0x10 1x30}
      - {series: 'pointsman_ledger_dropped_total', values: 0x10 0+5x30}
    alert_rule_test:
      - {alertname: PointsmanBudgetNearlySpent, eval_time: 10m}
      - {alertname: PointsmanLedgerDropping, eval_time: 10m}
      - {alertname: PointsmanStoreTrouble, eval_time: 10m}
      - alertname: PointsmanStoreTrouble
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: ticket, cause: disk_full}
            exp_annotations: {summary: "The store's disk is full, or the store cannot be written to."}
      - alertname: PointsmanBudgetNearlySpent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, key: team}
            exp_annotations: {summary: "This key has spent 80% of its budget."}
      - {alertname: PointsmanTeamBudgetNearlySpent, eval_time: 10m}
      - alertname: PointsmanTeamBudgetNearlySpent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, team: support}
            exp_annotations: {summary: "This team has spent 80% of its budget."}
      - alertname: PointsmanLedgerDropping
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The store is not keeping up, so reports and budgets miss calls."}
