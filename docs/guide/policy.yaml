clients:
  default_plan: free
  trusted_proxies: [10.0.0.0/8] # your load balancer
limits:
  - name: api
    by: client
    rate: 60/min
    plans: {pro: 600/min}
  - name: words
    explicit: true
    by: client
    rate: 10000/month
    algorithm: fixed-window
    plans: {pro: 1000000/month}
    cost: 1000
    notify_at: [80%, 100%]
  - name: login
    explicit: true
    by: "attr:account"
    rate: 5/15m
    count_status: [401]
    reset_status: [204]
    ban: {for: 10m, up_to: 24h}
    hidden: true
