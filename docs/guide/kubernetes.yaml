# The service of docs/guide.md, which has the commands that make its secrets and its policy.
# Set the image first.
# Gives the address of every pod, so that pods find each other before they are ready.
apiVersion: v1
kind: Service
metadata:
  name: saas-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: saas}
  ports:
    - {name: gossip-tcp, port: 7946, protocol: TCP}
    - {name: gossip-udp, port: 7946, protocol: UDP}
---
apiVersion: v1
kind: Service
metadata:
  name: saas
spec:
  selector: {app: saas}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: saas
spec:
  replicas: 3
  selector:
    matchLabels: {app: saas}
  strategy:
    # A new pod has copied the counts before an old one stops.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: saas}
    spec:
      # More than -drain-delay, -shutdown-timeout and -leave-timeout together, and 10 s for the last write.
      terminationGracePeriodSeconds: 45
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
            matchLabels: {app: saas}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: saas}
      containers:
        - name: saas
          image: registry.example.com/saas # your build of the service
          args:
            - -policy=/etc/saas/policy/policy.yaml
            - -listen=:8080
            - -admin=:9090
            - -admin-token-file=/etc/saas/keys/admin.token
            - -cluster-name=saas
            - -gossip-bind=$(POD_IP)
            - -gossip-join=saas-peers
            - -gossip-key-file=/etc/saas/keys/keys
            - -zone=$(ZONE)
            - -drain-delay=5s
            - -shutdown-timeout=15s
            - -leave-timeout=5s
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: {name: saas-database, key: url}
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
            - {name: policy, mountPath: /etc/saas/policy, readOnly: true}
            - {name: keys, mountPath: /etc/saas/keys, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: saas-policy}
        - name: keys
          secret: {secretName: saas-keys}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: saas
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: saas}
