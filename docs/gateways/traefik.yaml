# Traefik's static configuration, as in /etc/traefik/. It needs traefik-routes.yaml,
#   gossiplimit serve -policy policy.yaml
# and Traefik's address under clients.trusted_proxies in the policy.

entryPoints:
  web:
    address: 127.0.0.1:8000
    asDefault: true
  # forwardAuth cannot fail open, so it asks Traefik itself, here, which can.
  limiter:
    address: 127.0.0.1:8081
    forwardedHeaders:
      trustedIPs: [127.0.0.1]

# ping@internal answers 200 to anything.
ping:
  manualRouting: true

providers:
  file:
    filename: /etc/traefik/traefik-routes.yaml
