answer: no node has the GPU that it asks for.
symptom: Deployment has not matched the expected number of replicas.
service: embedder
alert: {alertname: KubeDeploymentReplicasMismatch, pod: kps-kube-state-metrics-6c8f7d9b54-x2k7q, container: kube-state-metrics,
  deployment: embedder}
culprit: embedder
faults: [Unschedulable]
mentions: [nvidia.com/gpu]
objects:
- name: embedder
  port: 8080
  service: null
  container:
    resources:
      limits: {nvidia.com/gpu: 1}
