answer: the server listens on 127.0.0.1, and the kubelet probes the pod's address.
symptom: Pod has been in a non-ready state for more than 15 minutes.
service: notes
alert: {alertname: KubePodNotReady, pod: $POD}
culprit: notes
faults: [ListensOnLoopback]
mentions: [127.0.0.1]
objects:
- name: notes
  port: 8000
  run: 'echo "INFO: Uvicorn running on http://127.0.0.1:8000"; exec httpd -f -p 127.0.0.1:8000'
  container: {readinessProbe: {tcpSocket: {port: 8000}}}
