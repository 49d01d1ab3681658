answer: the startup probe allows 15 s, and the migration takes 60.
symptom: crm restarts for ever
service: crm
culprit: crm
faults: [LivenessProbeTooEarly]
mentions: [startup]
objects:
- name: crm
  port: 8080
  run: for n in $(seq 12); do echo "running migration $n of 12"; sleep 5; done; exec httpd -f -p 8080
  container:
    startupProbe:
      tcpSocket: {port: 8080}
      periodSeconds: 5
      failureThreshold: 3
    readinessProbe:
      tcpSocket: {port: 8080}
      periodSeconds: 5
