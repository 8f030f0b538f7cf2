# Run with `promtool test rules alerts.test.yaml`. Each case has a seat that must fire and some that must not.
rule_files:
  - alerts.yaml

tests:
  - name: overspend, by the counter or by the day's spend, but not at exactly the budget
    interval: 1m
    input_series:
      - {series: 'bidlab_bidder_overspend_total{seat="late"}', values: "0x4 0.5x30"}
      - {series: 'bidlab_bidder_overspend_total{seat="full"}', values: "0x35"}
      - {series: 'bidlab_bidder_day_spend{seat="over", campaign="c"}', values: "101x10 0x25"}
      - {series: 'bidlab_bidder_budget{seat="over", campaign="c"}', values: "100x35"}
      - {series: 'bidlab_bidder_day_spend{seat="full", campaign="c", instance="1"}', values: "100x35"}
      - {series: 'bidlab_bidder_day_spend{seat="full", campaign="c", instance="2"}', values: "100x35"}
      - {series: 'bidlab_bidder_budget{seat="full", campaign="c", instance="1"}', values: "100x35"}
      - {series: 'bidlab_bidder_budget{seat="full", campaign="c", instance="2"}', values: "100x35"}
    alert_rule_test:
      - alertname: BidlabOverspend
        eval_time: 6m
        exp_alerts:
          - exp_labels: {seat: late, severity: critical}
            exp_annotations:
              summary: late has spent more than its budget.
              description: Look for late notices, and make holds outlast the exchange's retries.
          - exp_labels: {seat: over, severity: critical}
            exp_annotations:
              summary: over has spent more than its budget.
              description: Look for late notices, and make holds outlast the exchange's retries.
      - {alertname: BidlabOverspend, eval_time: 30m, exp_alerts: []}

  - name: under-pacing, but not on plan or just after midnight
    interval: 1m
    input_series:
      - {series: 'bidlab_bidder_day_spend{seat="slow", campaign="c"}', values: "50+5x20"}
      - {series: 'bidlab_bidder_planned_spend{seat="slow", campaign="c"}', values: "100+10x20"}
      - {series: 'bidlab_bidder_budget{seat="slow", campaign="c"}', values: "1000x20"}
      - {series: 'bidlab_bidder_day_spend{seat="steady", campaign="c"}', values: "90+9x20"}
      - {series: 'bidlab_bidder_planned_spend{seat="steady", campaign="c"}', values: "100+10x20"}
      - {series: 'bidlab_bidder_budget{seat="steady", campaign="c"}', values: "1000x20"}
      - {series: 'bidlab_bidder_day_spend{seat="early", campaign="c"}', values: "0x20"}
      - {series: 'bidlab_bidder_planned_spend{seat="early", campaign="c"}', values: "1+1x20"}
      - {series: 'bidlab_bidder_budget{seat="early", campaign="c"}', values: "1000x20"}
    alert_rule_test:
      - {alertname: BidlabUnderPacing, eval_time: 10m, exp_alerts: []}
      - alertname: BidlabUnderPacing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {seat: slow, campaign: c, severity: warning}
            exp_annotations:
              summary: slow c has spent 50% of its plan.
              description: Look at no-bids by reason, the win rate and the money held.

  - name: time-outs above 1%
    interval: 1m
    input_series:
      - {series: 'bidlab_exchange_answers_total{seat="slow", outcome="bid"}', values: "0+950x15"}
      - {series: 'bidlab_exchange_answers_total{seat="slow", outcome="late"}', values: "0+50x15"}
      - {series: 'bidlab_exchange_answers_total{seat="quick", outcome="bid"}', values: "0+995x15"}
      - {series: 'bidlab_exchange_answers_total{seat="quick", outcome="late"}', values: "0+5x15"}
    alert_rule_test:
      - {alertname: BidlabTimeouts, eval_time: 3m, exp_alerts: []}
      - alertname: BidlabTimeouts
        eval_time: 12m
        exp_alerts:
          - exp_labels: {seat: slow, severity: warning}
            exp_annotations:
              summary: slow misses tmax in 5% of auctions.
              description: Compare the latency at the exchange with that inside the bidder, and add workers.

  - name: drift, but not from replicas or a restart
    interval: 1m
    input_series:
      - {series: 'bidlab_exchange_spend_total{seat="lossy"}', values: "0+100x30"}
      - {series: 'bidlab_bidder_spend_total{seat="lossy"}', values: "0+90x30"}
      - {series: 'bidlab_exchange_spend_total{seat="pair"}', values: "0+100x30"}
      - {series: 'bidlab_bidder_spend_total{seat="pair", instance="1"}', values: "0+50x30"}
      - {series: 'bidlab_bidder_spend_total{seat="pair", instance="2"}', values: "0+50x30"}
      - {series: 'bidlab_exchange_spend_total{seat="restarted"}', values: "0+100x30"}
      - {series: 'bidlab_bidder_spend_total{seat="restarted"}', values: "0+100x15 100+100x14"}
    alert_rule_test:
      - alertname: BidlabBooksDrift
        eval_time: 24m
        exp_alerts:
          - exp_labels: {seat: lossy, severity: critical}
            exp_annotations:
              summary: The books of lossy and of the exchange are drifting apart.
              description: Billing notices are being lost or refused. Look at notices by outcome on both sides.

  - name: one unready replica
    interval: 1m
    input_series:
      - {series: 'bidlab_bidder_ready{seat="cut-off", instance="1"}', values: "1x5"}
      - {series: 'bidlab_bidder_ready{seat="cut-off", instance="2"}', values: "1 0x4"}
      - {series: 'bidlab_bidder_ready{seat="well"}', values: "1x5"}
    alert_rule_test:
      - alertname: BidlabNotReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: {seat: cut-off, severity: critical}
            exp_annotations:
              summary: cut-off cannot bid.
              description: A worker is down or cut off from the bank.
