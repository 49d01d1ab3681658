# A program of the shop that serves no port.
apiVersion: apps/v1
kind: Deployment
metadata: {name: "${NAME}"}
spec:
  selector: {matchLabels: {app: "${NAME}"}}
  template:
    metadata: {labels: {app: "${NAME}"}}
    spec:
      containers:
        - name: ${NAME}
          image: registry.example/shop/${NAME}:1.4.0
          command: ${COMMAND}
          env: [{name: INTERNAL_API_KEY, valueFrom: {secretKeyRef: {name: shop, key: api-key}}}]
          resources: {limits: {memory: 384Mi}}
