answer: nothing is wrong. A strict budget, a parked CronJob, an admin port on loopback and a rollout are all meant.
symptom: is anything wrong?
service: catalog
culprit: null
objects:
- name: catalog
  port: 8080
  run: |
    echo "admin listening on 127.0.0.1:9901"; echo "listening on :8080"; httpd -p 8080
    while sleep 10; do echo "INFO served 20 requests, errors=0"; done
- {name: cleanup, kind: CronJob, spec: {suspend: true}, run: echo done}
- {name: seed, kind: Job, run: echo done}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: catalog}
  spec: {minAvailable: 1, selector: {matchLabels: {app: catalog}}}
then: |
  k set env deployment/catalog RELEASE=2
