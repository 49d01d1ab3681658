answer: the pods are ready only with a quorum, and their headless Service publishes only ready pods.
report: https://github.com/nats-io/k8s/issues/441
symptom: StatefulSet has not matched the expected number of replicas.
alert: {alertname: KubeStatefulSetReplicasMismatch, statefulset: bus}
culprit: bus
mentions: [publishNotReadyAddresses]
objects:
- name: bus
  kind: StatefulSet
  port: 6222
  service: {clusterIP: None}
  spec: {replicas: 2, podManagementPolicy: Parallel}
  container: {readinessProbe: {httpGet: {port: 6222, path: /quorum}}}
  run: |
    httpd -p 6222
    while sleep 5; do
      echo "[ERR] Error trying to connect to route: lookup bus-1.bus.peer-discovery.svc.cluster.local on 10.200.0.1:53: no such host"
      echo "[WRN] Waiting for a leader to be elected"
    done
