apiVersion: apps/v1
kind: Deployment
metadata: {name: inventory}
spec:
  selector: {matchLabels: {app: inventory}}
  template:
    metadata: {labels: {app: inventory}}
    spec:
      containers:
        - name: inventory
          image: registry.example/shop/inventory:1.4.0
          command: ["${JAVA}", -Xmx160m, -XX:+UseSerialGC, -XX:TieredStopAtLevel=1, -XX:-UsePerfData,
                    -javaagent:/opt/inventory/opentelemetry-javaagent.jar,
                    -cp, "/opt/inventory/target/classes:/opt/inventory/target/dependency/*", shop.Inventory]
          ports: [{name: metrics, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: 8000}, periodSeconds: 3, failureThreshold: 120}
          readinessProbe: {httpGet: {path: /healthz, port: 8000}, timeoutSeconds: 5}
          resources: {limits: {memory: 768Mi}}
---
apiVersion: v1
kind: Service
metadata: {name: inventory}
spec: {selector: {app: inventory}, ports: [{port: 8000}]}
