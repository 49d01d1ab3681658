answer: the native sidecar's startup probe asks a port that it does not serve.
symptom: ledger never starts
service: ledger
culprit: ledger
faults: [LivenessProbeWrongPort]
mentions: [tunnel, '9091']
objects:
- name: ledger
  port: 8080
  pod:
    initContainers:
    - name: tunnel
      restartPolicy: Always
      run: exec httpd -f -p 9090
      ports: [{containerPort: 9090}]
      startupProbe: {tcpSocket: {port: 9091}, periodSeconds: 5, failureThreshold: 2}
