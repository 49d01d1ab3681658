answer: the autoscaler of feed cannot read its metric. The crash of newsletter has nothing to do with it.
symptom: HPA has not matched desired number of replicas.
alert: {alertname: KubeHpaReplicasMismatch, horizontalpodautoscaler: keda-hpa-main}
culprit: feed
faults: [AutoscalerFailing]
mentions: [metrics]
objects:
- {name: feed, port: 8080}
- {name: newsletter, run: echo "FATAL template welcome.html is malformed"; exit 1}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: keda-hpa-main}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: feed}, maxReplicas: 3}
