# Prometheus alert rules. After an edit: promtool test rules monitoring/alerts.test.yaml
groups:
  - name: colonyforge
    rules:
      - alert: ColonyServerDown
        expr: up{job="colonyforge"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. Check the server and the token."

      - alert: ColonyFrozen
        expr: max by (colony) (colony_frozen) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.colony }} refuses every call until a person unfreezes it."

      - alert: ColonyStyleDrift
        expr: max by (colony) (colony_style_drift_score) > 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.colony }} has drifted from its baseline. See colony drift."

      # A series appears with its first alert, and increase() cannot see that step.
      - alert: ColonyRaisedAlert
        expr: |
          sum by (colony, kind) (
            (colony_alerts_total unless last_over_time(colony_alerts_total[1h] offset 15m))
            or increase(colony_alerts_total[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.colony }} raised the alert {{ $labels.kind }}. See the log."

      # Faults of the colony only. A caller's mistake is a rejection.
      - alert: ColonyErrors
        expr: |
          sum by (colony) (rate(colony_calls_total{
            outcome=~"invalid_output|forge_failed|model_.*|timeout|.*_unavailable|outcome_unknown"
          }[5m])) / sum by (colony) (rate(colony_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the calls to {{ $labels.colony }} fail."

      # Put your own latency target, in seconds, in place of 30.
      - alert: ColonySlow
        expr: |
          histogram_quantile(0.95,
            sum by (colony, le) (rate(colony_call_duration_seconds_bucket[5m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The P95 of {{ $labels.colony }} is over its target. See colony size."

      - alert: ColonyOnFallback
        expr: sum by (colony) (rate(colony_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.colony }} keeps standing in for another colony."

      - alert: ColonyRejections
        expr: sum by (code) (rate(colony_rejections_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one request a second ends in {{ $labels.code }}."

      - alert: ColonyLedgerLag
        expr: |
          colony_ledger_lag_seconds > 1
          or rate(colony_ledger_commit_seconds_sum[5m])
            / rate(colony_ledger_commit_seconds_count[5m]) > 0.25
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Every answer of {{ $labels.instance }} waits for a slow ledger. Check its disk."
