limits:
  - {name: requests, rate: 600/min}
  - {name: tokens, by: [client, "attr:model"], rate: 100000/min, cost: 4000}
  - name: spend
    rate: 500000/month
    algorithm: fixed-window
    cost: 4000
    notify_at: [80%, 100%]
