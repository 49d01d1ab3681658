answer: the probe asks for the metrics port by name, and metrics are off.
report: https://github.com/vmware-tanzu/helm-charts/issues/470
symptom: Deployment rollout is not progressing.
alert: {alertname: KubeDeploymentRolloutStuck, deployment: backups}
culprit: backups
faults: [ReadinessProbeWrongPort]
mentions: [http-monitoring]
objects:
- {name: backups, container: {readinessProbe: {httpGet: {port: http-monitoring, path: /metrics}}}}
