limits:
  - name: api
    by: ip
    rate: 100/min
