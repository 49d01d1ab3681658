# The primary, and with other values its replica.
apiVersion: v1
kind: ConfigMap
metadata: {name: "${NAME}-exporter"}
data:
  queries.yaml: |
    pg_replication:
      query: >-
        SELECT CASE WHEN NOT pg_is_in_recovery() OR pg_last_wal_receive_lsn() = pg_last_wal_replay_lsn() THEN 0
        ELSE GREATEST(0, EXTRACT(EPOCH FROM now() - pg_last_xact_replay_timestamp())) END AS lag
      master: true
      metrics: [{lag: {usage: GAUGE, description: Replication lag behind the primary in seconds}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: "${NAME}"}
spec:
  serviceName: ${NAME}
  selector: {matchLabels: {app: "${NAME}"}}
  template:
    metadata: {labels: {app: "${NAME}"}}
    spec:
      securityContext: {runAsUser: ${PG_UID}, runAsGroup: ${PG_UID}}
      initContainers:
        - name: restore
          image: registry.example/postgres:15
          command: ${RESTORE}
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: postgres
          image: registry.example/postgres:15
          command: [postgres, -D, /data/pgdata, -h, 0.0.0.0, -k, /tmp, -c, max_connections=60, -c, wal_keep_size=64,
                    -c, max_parallel_workers_per_gather=0, -c, jit=off, -c, log_lock_waits=on]
          ports: [{name: postgres, containerPort: 5432}]
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 3}
          resources: {limits: {cpu: 500m, memory: 768Mi}}
          volumeMounts: [{name: data, mountPath: /data}]
        - name: exporter
          image: registry.example/postgres-exporter:0.11
          command: [prometheus-postgres-exporter, --extend.query-path=/config/queries.yaml]
          env: [{name: DATA_SOURCE_NAME, value: "postgresql://postgres@127.0.0.1/shop?sslmode=disable"}]
          ports: [{name: metrics, containerPort: 9187}]
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: data, emptyDir: {}}, {name: config, configMap: {name: "${NAME}-exporter"}}]
---
apiVersion: v1
kind: Service
metadata: {name: "${NAME}"}
spec: {selector: {app: "${NAME}"}, ports: [{port: 5432}]}
