clients:
  tokens:
    tok-acme: {client: acme, plan: pro}
exempt:
  paths: [/healthz]
limits:
  - name: api
    rate: 5/min
    plans: {pro: 60/min}
  - name: export
    match: {path: /export}
    concurrency: 1
    shadow: true
