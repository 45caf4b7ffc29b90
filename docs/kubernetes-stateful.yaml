# kubernetes.yaml with PostgreSQL, so that budgets, bans and overrides outlive a stop of every pod.
# Set the image, the upstream and the cluster name, and make the gossip key first:
#
#   gossiplimit keygen > keys
#   kubectl create secret generic gossiplimit-keys --from-file=keys
#   kubectl create secret generic gossiplimit-state --from-file=dsn   # postgres://user:password@host:5432/database
#   kubectl apply -f kubernetes-stateful.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: gossiplimit-policy
data:
  policy.yaml: |
    # Behind an ingress, list its addresses under clients.trusted_proxies.
    limits:
      - name: api
        by: client
        rate: 600/min
---
# Gives the address of every pod, so that pods find each other before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: gossiplimit-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: gossiplimit}
  ports:
    - {name: gossip-tcp, port: 7946, protocol: TCP}
    - {name: gossip-udp, port: 7946, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata:
  name: gossiplimit
spec:
  selector: {app: gossiplimit}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gossiplimit
spec:
  replicas: 3
  selector:
    matchLabels: {app: gossiplimit}
  strategy:
    # A new pod has copied the counts before an old one stops.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: gossiplimit}
    spec:
      # More than -drain-delay, -shutdown-timeout and -leave-timeout together, and 10 s for the last write.
      terminationGracePeriodSeconds: 45
      # Service links would set GOSSIPLIMIT_* variables, where serve looks for flags.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # Losing a zone or a machine then leaves pods that hold every count.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: gossiplimit}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: gossiplimit}
      containers:
        - name: gossiplimit
          image: registry.example.com/gossiplimit # built from the Dockerfile
          args:
            - serve
            - -policy=/etc/gossiplimit/policy/policy.yaml
            - -listen=:8080
            - -admin=:9090
            - -upstream=http://api
            - -cluster-name=api
            - -gossip-bind=$(POD_IP)
            - -gossip-join=gossiplimit-peers
            - -gossip-key-file=/etc/gossiplimit/keys/keys
            - -state-dsn-file=/etc/gossiplimit/state/dsn
            - -zone=$(ZONE)
            - -drain-delay=5s
            - -shutdown-timeout=15s
            - -leave-timeout=5s
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: ZONE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}
          # No CPU limit: a throttled pod answers its peers late.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          ports:
            - {name: http, containerPort: 8080}
            - {name: admin, containerPort: 9090}
            - {name: gossip-tcp, containerPort: 7946, protocol: TCP}
            - {name: gossip-udp, containerPort: 7946, protocol: UDP}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # No subPath: a file mounted that way is never updated.
            - {name: policy, mountPath: /etc/gossiplimit/policy, readOnly: true}
            - {name: keys, mountPath: /etc/gossiplimit/keys, readOnly: true}
            - {name: state, mountPath: /etc/gossiplimit/state, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: gossiplimit-policy}
        - name: keys
          secret: {secretName: gossiplimit-keys}
        - name: state
          secret: {secretName: gossiplimit-state}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gossiplimit
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: gossiplimit}
