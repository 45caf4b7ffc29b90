# Traefik's dynamic configuration, which traefik.yaml names.

http:
  routers:
    # Only a WebSocket may take over a connection. After a switch to h2c, requests
    # would flow that no limit sees.
    app:
      rule: PathPrefix(`/`)
      middlewares: [no-upgrade, gossiplimit]
      service: app
    app-websocket:
      rule: PathPrefix(`/`) && HeaderRegexp(`Upgrade`, `(?i)^websocket$`)
      middlewares: [only-websocket, gossiplimit]
      service: app

    limiter:
      entryPoints: [limiter]
      rule: PathPrefix(`/`)
      middlewares: [fail-open]
      service: limiter

  middlewares:
    gossiplimit:
      forwardAuth:
        address: http://127.0.0.1:8081
        trustForwardHeader: false
        maxResponseBodySize: 65536
    # Requests pass if the limiter is down (502) or frozen (504).
    fail-open:
      errors:
        status: ["502", "504"]
        statusRewrites: {"502": 200, "504": 200}
        service: ping@internal
    no-upgrade:
      headers:
        customRequestHeaders: {Upgrade: ""}
    only-websocket:
      headers:
        customRequestHeaders: {Upgrade: websocket}

  services:
    app:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:3000"}]
    limiter:
      loadBalancer:
        servers: [{url: "http://127.0.0.1:8080"}]
        serversTransport: impatient

  serversTransports:
    # The header timeout must outlast -max-wait.
    impatient:
      forwardingTimeouts:
        dialTimeout: 200ms
        responseHeaderTimeout: 700ms
