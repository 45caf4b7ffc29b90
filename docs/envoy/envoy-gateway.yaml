# Makes Envoy Gateway ask gossiplimit. It needs extensionApis.enableEnvoyPatchPolicy.
# This is for the listener "http" of the Gateway default/eg: change those names and the
# limiter's address, and repeat the second patch for each virtual host.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyPatchPolicy
metadata: {name: gossiplimit, namespace: default}
spec:
  targetRef: {group: gateway.networking.k8s.io, kind: Gateway, name: eg}
  type: JSONPatch
  jsonPatches:
    - type: type.googleapis.com/envoy.config.listener.v3.Listener
      name: default/eg/http
      operation:
        op: add
        path: /default_filter_chain/filters/0/typed_config/http_filters/0
        value:
          name: envoy.filters.http.ratelimit
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
            domain: edge
            timeout: 0.3s
            rate_limit_service:
              transport_api_version: V3
              grpc_service: {envoy_grpc: {cluster_name: gossiplimit}}
    - type: type.googleapis.com/envoy.config.route.v3.RouteConfiguration
      name: default/eg/http
      operation:
        op: add
        path: /virtual_hosts/0/rate_limits
        value:
          - actions:
              - remote_address: {}
              - request_headers: {header_name: ":method", descriptor_key: method}
              - request_headers: {header_name: ":authority", descriptor_key: host}
              - request_headers: {header_name: ":path", descriptor_key: path}
              - request_headers: {header_name: authorization, descriptor_key: token, skip_if_absent: true}
    - type: type.googleapis.com/envoy.config.cluster.v3.Cluster
      name: gossiplimit
      operation:
        op: add
        path: ""
        value:
          name: gossiplimit
          type: STRICT_DNS
          typed_extension_protocol_options:
            envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
              "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
              explicit_http_config: {http2_protocol_options: {}}
          load_assignment:
            cluster_name: gossiplimit
            endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: gossiplimit.default.svc.cluster.local, port_value: 8081}}}}]}]
