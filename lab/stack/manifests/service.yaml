# Once each for web, orders and catalog.
apiVersion: apps/v1
kind: Deployment
metadata: {name: "${NAME}"}
spec:
  replicas: ${REPLICAS}
  selector: {matchLabels: {app: "${NAME}"}}
  template:
    metadata: {labels: {app: "${NAME}"}}
    spec:
      containers:
        - name: ${NAME}
          image: registry.example/shop/${NAME}:1.4.0
          command: [gunicorn, "${NAME}:app", --bind, "0.0.0.0:8000", --access-logfile, "-"]
          ports: [{name: http, containerPort: 8000}, {name: metrics, containerPort: 9464}]
          env:
            - {name: INTERNAL_API_KEY, valueFrom: {secretKeyRef: {name: shop, key: api-key}}}
            - {name: OTEL_METRICS_EXPORTER, value: "${METRICS}"}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 120}
          readinessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 3}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources: {limits: {memory: 384Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: "${NAME}"}
spec: {selector: {app: "${NAME}"}, ports: [{port: 8000, targetPort: http}]}
