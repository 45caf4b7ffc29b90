# A public API with plans, layered limits and a slow backend.
clients:
  trusted_proxies: [10.0.0.0/8]
  default_plan: free
  tokens:
    tok-solo: pro
    tok-acme-1: {client: acme, plan: pro}
    tok-monitor: {client: monitor}
exempt:
  paths: [/healthz, /static/]
  addresses: [192.0.2.0/24]
  clients: [monitor]
priorities:
  - {match: {path: /checkout}, priority: critical}
  - {plan: pro, match: {path: /export}, priority: normal}
  - {plan: free, priority: low}
  - {match: {path: /export}, priority: low}
limits:
  - name: api
    by: client
    rate: 60/min
    costs:
      - {match: {path: /ping}, cost: 0}
      - {match: {methods: [POST], path: /export}, cost: 20}
      - {match: {path: /export}, cost: 5}
    plans:
      pro: {rate: 600/min, priority: high}
    overrides:
      acme: 5000/min
      tok-solo: unlimited
      2001:db8::1: 0/min
  - name: login
    match: {methods: [POST], path: /login}
    by: ip
    rate: 5/min
    algorithm: sliding-log
    strict: true
    on_partition: deny
  - name: monthly
    rate: 100000/month
    algorithm: fixed-window
    timezone: Europe/Berlin
    shadow: true
    exempt: {paths: [/usage]}
  - name: inflight
    by: global
    concurrency: 8
    plans: {pro: 16}
    reserved:
      - {plan: pro, slots: 2}
      - {match: {path: /pay}, slots: 1}
  - name: mail
    match: {host: mail.example.com}
    by: global
    rate: 10/s
    algorithm: leaky-bucket
    queue: 50
    max_delay: 2s
