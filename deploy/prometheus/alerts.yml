groups:
  - name: pointsman
    rules:
      - alert: PointsmanDown
        # Pods that are scraped by their annotations have the job of all such pods, and their own `app` label.
        expr: up{job="pointsman"} == 0 or up{app="pointsman"} == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "A gateway does not answer scrapes."}
      - alert: PointsmanErrors
        expr: sum by (route) (rate(pointsman_requests_total{status=~"5.."}[5m])) / sum by (route) (rate(pointsman_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Over 5% of the requests on this route fail."}
      - alert: PointsmanOverloaded
        expr: sum(rate(pointsman_refusals_total{reason="overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The gateway is shedding load."}
      - alert: PointsmanBackendDown
        expr: max by (backend) (pointsman_backend_replicas_up) == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "Every replica of this backend is set aside."}
      - alert: PointsmanConfigRefused
        expr: min(pointsman_config_last_reload_successful) == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The config on disk is not in use, and a restart may fail."}
      - alert: PointsmanRoutingDegraded
        expr: sum by (part) (rate(pointsman_routing_failures_total[5m])) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "This part keeps failing, so the default route answers."}
      - alert: PointsmanLimitsNotShared
        expr: sum(rate(pointsman_shared_limits_failures_total[5m])) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Redis is down, so each replica counts limits for itself."}
      - alert: PointsmanBudgetNearlySpent
        expr: max by (key) (pointsman_budget_used_ratio) >= 0.8
        labels: {severity: ticket}
        annotations: {summary: "This key has spent 80% of its budget."}
      - alert: PointsmanTeamBudgetNearlySpent
        expr: max by (team) (pointsman_team_budget_used_ratio) >= 0.8
        labels: {severity: ticket}
        annotations: {summary: "This team has spent 80% of its budget."}
      - alert: PointsmanStoreTrouble
        expr: max by (cause) (pointsman_store_trouble) == 1
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "The store's disk is full, or the store cannot be written to."}
      - alert: PointsmanLedgerDropping
        expr: sum(increase(pointsman_ledger_dropped_total[5m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "The store is not keeping up, so reports and budgets miss calls."}
