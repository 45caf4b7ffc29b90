# A multi-tenant API with logins, and a budget for each billing month.
clients:
  tokens:
    tok-acme: {client: acme, plan: pro}
limits:
  - name: callers
    by: ip
    rate: 0.5/s
  - name: tokens
    by: [client, "attr:model"]
    rate: 100000/min
    overrides:
      acme: 500000/min
  - name: spend
    rate: 5000000/month
    algorithm: fixed-window
    timezone: Europe/Berlin
    anchor: 2027-01-09
    notify_at: [80%, 100%]
    explicit: true
    plans:
      pro: {rate: 9000000/month, anchor: 2027-01-31}
  - name: login
    match: {method: POST, path: "/login.{format}"}
    by: "query:user"
    rate: 5/15m
    count_status: [401, 403]
    reset_status: [204]
    ban: {for: 1m, up_to: 24h}
    hidden: true
  - name: exports
    match: {host: "*.example.com", path: "/orgs/{org}/exports"}
    by: [host, "param:org"]
    rate: 10/week
    algorithm: fixed-window
    anchor: 2027-01-04
    count_status: 2xx
