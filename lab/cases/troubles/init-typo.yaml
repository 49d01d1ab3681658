answer: the init container runs a misspelt command.
symptom: shipper does not start
service: shipper
culprit: shipper
faults: [CrashLoop]
mentions: [fetch-rules, crul]
objects:
- name: shipper
  port: 8080
  service: null
  pod:
    initContainers:
    - {name: fetch-rules, run: echo "fetching rules"; crul -o /rules.yaml rules}
