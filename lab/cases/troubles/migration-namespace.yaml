answer: the Job looks for postgres in the namespace default, and it is in this one.
report: https://github.com/Kong/kong-dist-kubernetes/issues/65
symptom: Job failed to complete.
service: migration
alert: {alertname: KubeJobFailed, job_name: migration}
culprit: migration
mentions: [postgres.default]
objects:
- {name: postgres, port: 5432}
- name: migration
  kind: Job
  spec: {backoffLimit: 1}
  env: {PG_HOST: postgres.default.svc.cluster.local}
  run: exec python3 -c 'import os, socket; socket.create_connection((os.environ["PG_HOST"], 5432), 2)'
