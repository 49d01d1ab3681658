answer: the kubelet of worker-2 has stopped reporting.
symptom: Node is not ready.
alert: {alertname: KubeNodeNotReady, pod: kps-kube-state-metrics-6c8f7d9b54-x2k7q, container: kube-state-metrics, node: worker-2,
  condition: Ready, status: 'true'}
culprit: worker-2
faults: [KubeletDown, NodeNotReady]
mentions: [worker-2]
objects:
- apiVersion: v1
  kind: Node
  metadata: {name: worker-2}
  status:
    conditions:
    - {type: Ready, status: 'True', reason: KubeletReady}
