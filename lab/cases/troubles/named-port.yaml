answer: targetPort names a port that the pods do not have.
symptom: wiki refuses connections
service: wiki
culprit: wiki
faults: [WrongTargetPort]
mentions: [web]
objects:
- name: wiki
  port: 8080
  service:
    ports:
    - {port: 80, targetPort: web}
