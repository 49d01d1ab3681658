answer: no controller sets the condition that the pod's readiness gate waits for.
symptom: Deployment has not matched the expected number of replicas.
alert: {alertname: KubeDeploymentReplicasMismatch, deployment: signup}
culprit: signup
faults: [PodNotReady]
mentions: [target-health.example.com/signup]
objects:
- {name: signup, port: 8080, pod: {readinessGates: [{conditionType: target-health.example.com/signup}]}}
