call_site_limits: true
limits:
  - {name: user, rate: 1/min, algorithm: token-bucket, burst: 20, explicit: true}
