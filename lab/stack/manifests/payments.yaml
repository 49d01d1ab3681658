# The outside API. Each shop has its own, in a namespace that Inquest is never asked about.
apiVersion: apps/v1
kind: Deployment
metadata: {name: "${NAME}"}
spec:
  selector: {matchLabels: {app: "${NAME}"}}
  template:
    metadata: {labels: {app: "${NAME}"}}
    spec:
      containers:
        - name: payments
          image: registry.example/payments:1
          command: [python3, -S, payments.py]
          volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: payments}}]
---
apiVersion: v1
kind: Service
metadata: {name: "${NAME}"}
spec: {selector: {app: "${NAME}"}, ports: [{port: 443}]}
