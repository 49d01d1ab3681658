answer: the pod was hardened with runAsNonRoot, and runs as root.
report: https://github.com/cloudflare/helm-charts/issues/16
symptom: Pod container waiting longer than 1 hour
service: tunnel
alert: {alertname: KubeContainerWaiting, pod: $POD, container: main, reason: CreateContainerConfigError}
culprit: tunnel
mentions: [non-root]
objects:
- {name: tunnel, container: {securityContext: {runAsNonRoot: true}}}
