groups:
  - name: bidlab
    rules:
      # Replicas of a seat report one shared budget, so its gauges take max() and never sum().
      - alert: BidlabOverspend
        expr: |
          sum by (seat) (increase(bidlab_bidder_overspend_total[10m])) > 0
          or max by (seat) (bidlab_bidder_day_spend - bidlab_bidder_budget) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.seat }} has spent more than its budget."
          description: Look for late notices, and make holds outlast the exchange's retries.

      # Early in the day a few wins swing the ratio, so it waits for 5% of the budget to be due.
      - alert: BidlabUnderPacing
        expr: |
          max by (seat, campaign) (bidlab_bidder_day_spend)
            / max by (seat, campaign) (bidlab_bidder_planned_spend) < 0.8
          and max by (seat, campaign) (bidlab_bidder_planned_spend / bidlab_bidder_budget) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.seat }} {{ $labels.campaign }} has spent {{ $value | humanizePercentage }} of its plan."
          description: Look at no-bids by reason, the win rate and the money held.

      - alert: BidlabTimeouts
        expr: |
          sum by (seat) (rate(bidlab_exchange_answers_total{outcome="late"}[5m]))
            / sum by (seat) (rate(bidlab_exchange_answers_total[5m])) > 0.01
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.seat }} misses tmax in {{ $value | humanizePercentage }} of auctions."
          description: Compare the latency at the exchange with that inside the bidder, and add workers.

      # Increases, unlike the totals, still match after either side restarts.
      - alert: BidlabBooksDrift
        expr: |
          abs(
            sum by (seat) (increase(bidlab_exchange_spend_total[10m]))
            - sum by (seat) (increase(bidlab_bidder_spend_total[10m]))
          ) > 0.02 * sum by (seat) (increase(bidlab_exchange_spend_total[10m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The books of {{ $labels.seat }} and of the exchange are drifting apart."
          description: Billing notices are being lost or refused. Look at notices by outcome on both sides.

      - alert: BidlabNotReady
        expr: min by (seat) (bidlab_bidder_ready) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.seat }} cannot bid."
          description: A worker is down or cut off from the bank.
