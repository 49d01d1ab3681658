answer: the work is done, and the proxy beside it never exits.
symptom: Job did not complete in time
service: migrate
alert: {alertname: KubeJobNotCompleted, job_name: migrate}
culprit: migrate
faults: [JobStuck]
mentions: [sql-proxy]
objects:
- name: migrate
  kind: Job
  run: echo "12 migrations applied"
  pod:
    containers: [{name: sql-proxy, run: echo "ready for new connections"; exec sleep 99999}]
