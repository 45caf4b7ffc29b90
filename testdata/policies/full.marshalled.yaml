clients:
  trusted_proxies: [10.0.0.0/8]
  default_plan: free
  tokens:
    sha256:1deb68d7fcafe32a99ecff8b1080e701c1fbe392fac82e3d514c5346309a65d4: {client: monitor}
    sha256:4219409dff55493bdf962941f701514736bf81fc7b16578fe68d06412ea31510: {client: acme, plan: pro}
    sha256:6adfffc25114bf54377eddb313c499a344f7f8724d733b608bb2c4c03271f83f: pro
exempt:
  paths: [/healthz, /static/]
  addresses: [192.0.2.0/24]
  clients: [monitor]
priorities:
  - {match: {paths: [/checkout]}, priority: critical}
  - {plan: pro, match: {paths: [/export]}, priority: normal}
  - {plan: free, priority: low}
  - {match: {paths: [/export]}, priority: low}
limits:
  - name: api
    by: client
    rate: 60/min
    costs:
      - {match: {paths: [/ping]}, cost: 0}
      - {match: {methods: [POST], paths: [/export]}, cost: 20}
      - {match: {paths: [/export]}, cost: 5}
    plans:
      pro: {rate: 600/min, priority: high}
    overrides:
      2001:db8::/64: 0/min
      acme: 5000/min
      sha256:6adfffc25114bf54377eddb313c499a344f7f8724d733b608bb2c4c03271f83f: unlimited
  - name: login
    match: {methods: [POST], paths: [/login]}
    by: ip
    rate: 5/min
    on_partition: deny
    algorithm: sliding-log
    strict: true
  - name: monthly
    by: client
    rate: 100000/month
    algorithm: fixed-window
    timezone: Europe/Berlin
    shadow: true
    exempt:
      paths: [/usage]
  - name: inflight
    by: global
    concurrency: 8
    plans:
      pro: 16
    reserved:
      - {plan: pro, slots: 2}
      - {match: {paths: [/pay]}, slots: 1}
  - name: mail
    match: {hosts: [mail.example.com]}
    by: global
    rate: 10/s
    algorithm: leaky-bucket
    queue: 50
    max_delay: 2s
