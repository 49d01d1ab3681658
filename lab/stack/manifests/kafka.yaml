apiVersion: v1
kind: ConfigMap
metadata: {name: kafka}
data:
  server.properties: |
    process.roles=broker,controller
    node.id=1
    controller.quorum.voters=1@localhost:9093
    controller.listener.names=CONTROLLER
    listeners=PLAINTEXT://:9092,CONTROLLER://localhost:9093
    advertised.listeners=PLAINTEXT://kafka:9092
    log.dirs=/data/kafka
    offsets.topic.replication.factor=1
    offsets.topic.num.partitions=1
    group.initial.rebalance.delay.ms=0
    log.cleaner.enable=false
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka}
spec:
  serviceName: kafka
  selector: {matchLabels: {app: kafka}}
  template:
    metadata: {labels: {app: kafka}}
    spec:
      # The exporter is sent on to the advertised name, and a pod cannot reach itself through its Service here.
      hostAliases: [{ip: 127.0.0.1, hostnames: [kafka]}]
      initContainers:
        - name: format
          image: registry.example/kafka:3.9
          command: ["${JAVA}", -XX:TieredStopAtLevel=1, -cp, "/opt/kafka/target/dependency/*", kafka.tools.StorageTool,
                    format, --ignore-formatted, -t, c2hvcC1rYWZrYS0wMDAwMQ, -c, /config/server.properties]
          volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
      containers:
        - name: kafka
          image: registry.example/kafka:3.9
          command: ["${JAVA}", -Xmx256m, -XX:+UseSerialGC, -XX:TieredStopAtLevel=1, -Dorg.slf4j.simpleLogger.showDateTime=true,
                    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss,SSS",
                    -cp, "/opt/kafka/target/dependency/*", kafka.Kafka, /config/server.properties]
          ports: [{name: kafka, containerPort: 9092}]
          startupProbe: {tcpSocket: {port: 9308}, periodSeconds: 2, failureThreshold: 120}
          readinessProbe: {tcpSocket: {port: 9092}}
          resources: {limits: {memory: 768Mi}}
          volumeMounts: [{name: data, mountPath: /data}, {name: config, mountPath: /config}]
        - name: exporter
          image: registry.example/lag-exporter:1
          command: [sh, -c, "until python3 lag.py 2>/dev/null; do sleep 4; done"]
          ports: [{name: metrics, containerPort: 9308}]
      volumes: [{name: data, emptyDir: {}}, {name: config, configMap: {name: kafka}}]
---
apiVersion: v1
kind: Service
metadata: {name: kafka}
spec: {selector: {app: kafka}, ports: [{port: 9092}]}
