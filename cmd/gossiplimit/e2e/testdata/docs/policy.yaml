clients:
  trusted_proxies: [127.0.0.1]
  tokens:
    tok-acme-1: {client: acme, plan: pro}
limits:
  - {name: api, by: client, rate: 60/min, plans: {pro: 600/min}}
  - {name: monthly, by: client, rate: 100000/month, algorithm: fixed-window}
