apiVersion: apps/v1
kind: Deployment
metadata: {name: shipping}
spec:
  selector: {matchLabels: {app: shipping}}
  template:
    metadata: {labels: {app: shipping}}
    spec:
      containers:
        - name: shipping
          image: registry.example/shop/shipping:1.4.0
          workingDir: /opt/shipping
          command: [prlimit, --nofile=256, node, --require, "@opentelemetry/auto-instrumentations-node/register", server.js]
          env: [{name: OTEL_NODE_RESOURCE_DETECTORS, value: "env,host,process"}]  # No cloud is asked who this is.
          ports: [{name: metrics, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: 8000}, periodSeconds: 2, failureThreshold: 120}
          readinessProbe: {tcpSocket: {port: 8000}}
          resources: {limits: {memory: 384Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: shipping}
spec: {selector: {app: shipping}, ports: [{port: 8000}]}
