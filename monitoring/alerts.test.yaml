rule_files: [alerts.yaml]
tests:
  - name: one missed scrape is not an outage
    interval: 1m
    input_series:
      - series: 'up{job="colonyforge",instance="a"}'
        values: 1 0 1 0x5
    alert_rule_test:
      - {eval_time: 2m, alertname: ColonyServerDown}
      - eval_time: 6m
        alertname: ColonyServerDown
        exp_alerts:
          - exp_labels: {job: colonyforge, instance: a, severity: critical}
            exp_annotations:
              summary: a cannot be scraped. Check the server and the token.

  - name: a freeze fires until it is lifted
    interval: 1m
    input_series:
      - series: 'colony_frozen{colony="bad"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: ColonyFrozen}
      - eval_time: 1m
        alertname: ColonyFrozen
        exp_alerts:
          - exp_labels: {colony: bad, severity: critical}
            exp_annotations:
              summary: bad refuses every call until a person unfreezes it.
      - {eval_time: 2m, alertname: ColonyFrozen}

  - name: only drift past the threshold fires
    interval: 1m
    input_series:
      - series: 'colony_style_drift_score{colony="bad"}'
        values: 0.2x20
      - series: 'colony_style_drift_score{colony="good"}'
        values: 0.1x20
    alert_rule_test:
      - {eval_time: 5m, alertname: ColonyStyleDrift}
      - eval_time: 15m
        alertname: ColonyStyleDrift
        exp_alerts:
          - exp_labels: {colony: bad, severity: warning}
            exp_annotations:
              summary: bad has drifted from its baseline. See colony drift.

  - name: the first alert of a kind is seen, and so is a later one
    interval: 1m
    input_series:
      - series: 'colony_alerts_total{colony="bad",kind="drift"}'
        values: _x5 1x30 2x10
    alert_rule_test:
      - {eval_time: 2m, alertname: ColonyRaisedAlert}
      - eval_time: 6m
        alertname: ColonyRaisedAlert
        exp_alerts:
          - exp_labels: {colony: bad, kind: drift, severity: warning}
            exp_annotations:
              summary: bad raised the alert drift. See the log.
      - {eval_time: 30m, alertname: ColonyRaisedAlert}
      - eval_time: 40m
        alertname: ColonyRaisedAlert
        exp_alerts:
          - exp_labels: {colony: bad, kind: drift, severity: warning}
            exp_annotations:
              summary: bad raised the alert drift. See the log.

  - name: mistakes of callers are not errors of the colony
    interval: 1m
    input_series:
      - series: 'colony_calls_total{colony="bad",outcome="ok"}'
        values: 0+90x20
      - series: 'colony_calls_total{colony="bad",outcome="model_unavailable"}'
        values: 0+10x20
      - series: 'colony_calls_total{colony="good",outcome="ok"}'
        values: 0+50x20
      - series: 'colony_calls_total{colony="good",outcome="invalid_input"}'
        values: 0+50x20
    alert_rule_test:
      - {eval_time: 3m, alertname: ColonyErrors}
      - eval_time: 15m
        alertname: ColonyErrors
        exp_alerts:
          - exp_labels: {colony: bad, severity: critical}
            exp_annotations:
              summary: Over 5% of the calls to bad fail.

  - name: a slow tenth fires, and a slow hundredth does not
    interval: 1m
    input_series:
      - series: 'colony_call_duration_seconds_bucket{colony="bad",le="30.0"}'
        values: 0+90x20
      - series: 'colony_call_duration_seconds_bucket{colony="bad",le="60.0"}'
        values: 0+100x20
      - series: 'colony_call_duration_seconds_bucket{colony="bad",le="+Inf"}'
        values: 0+100x20
      - series: 'colony_call_duration_seconds_bucket{colony="good",le="30.0"}'
        values: 0+99x20
      - series: 'colony_call_duration_seconds_bucket{colony="good",le="60.0"}'
        values: 0+100x20
      - series: 'colony_call_duration_seconds_bucket{colony="good",le="+Inf"}'
        values: 0+100x20
    alert_rule_test:
      - {eval_time: 5m, alertname: ColonySlow}
      - eval_time: 15m
        alertname: ColonySlow
        exp_alerts:
          - exp_labels: {colony: bad, severity: warning}
            exp_annotations:
              summary: The P95 of bad is over its target. See colony size.

  - name: a brief fallback does not fire
    interval: 1m
    input_series:
      - series: 'colony_fallbacks_total{colony="bad"}'
        values: 0+5x20
      - series: 'colony_fallbacks_total{colony="good"}'
        values: 0 5x20
    alert_rule_test:
      - {eval_time: 5m, alertname: ColonyOnFallback}
      - eval_time: 15m
        alertname: ColonyOnFallback
        exp_alerts:
          - exp_labels: {colony: bad, severity: warning}
            exp_annotations:
              summary: bad keeps standing in for another colony.

  - name: a steady stream of rejections fires
    interval: 1m
    input_series:
      - series: 'colony_rejections_total{code="rate_limited"}'
        values: 0+120x20
      - series: 'colony_rejections_total{code="not_found"}'
        values: 0+5x20
    alert_rule_test:
      - {eval_time: 5m, alertname: ColonyRejections}
      - eval_time: 15m
        alertname: ColonyRejections
        exp_alerts:
          - exp_labels: {code: rate_limited, severity: warning}
            exp_annotations:
              summary: More than one request a second ends in rate_limited.

  - name: a stuck commit fires
    interval: 1m
    input_series:
      - series: 'colony_ledger_lag_seconds{instance="a"}'
        values: 0+60x10
    alert_rule_test:
      - {eval_time: 1m, alertname: ColonyLedgerLag}
      - eval_time: 5m
        alertname: ColonyLedgerLag
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Every answer of a waits for a slow ledger. Check its disk.

  - name: slow commits fire
    interval: 1m
    input_series:
      - series: 'colony_ledger_commit_seconds_sum{instance="a"}'
        values: 0+30x10
      - series: 'colony_ledger_commit_seconds_count{instance="a"}'
        values: 0+60x10
      - series: 'colony_ledger_commit_seconds_sum{instance="b"}'
        values: 0+30x10
      - series: 'colony_ledger_commit_seconds_count{instance="b"}'
        values: 0+6000x10
    alert_rule_test:
      - {eval_time: 1m, alertname: ColonyLedgerLag}
      - eval_time: 8m
        alertname: ColonyLedgerLag
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: Every answer of a waits for a slow ledger. Check its disk.
