limits:
  - name: login
    explicit: true
    by: "attr:account"
    rate: 5/15m
    count_status: [401]
    reset_status: [204]
    ban: {for: 10m, up_to: 24h}
    hidden: true
  - {name: callers, by: ip, rate: 100/min}
