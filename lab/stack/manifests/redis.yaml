apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers:
        - name: redis
          image: registry.example/redis:7
          command: [redis-server, --protected-mode, "no", --dir, /tmp, --maxmemory, 32mb]
          ports: [{name: redis, containerPort: 6379}]
          readinessProbe: {tcpSocket: {port: 6379}}
          resources: {limits: {memory: 256Mi}}
        - name: exporter
          image: registry.example/redis-exporter:1.45
          command: [prometheus-redis-exporter, --check-single-keys, db1=celery]
          ports: [{name: metrics, containerPort: 9121}]
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {app: redis}, ports: [{port: 6379}]}
