answer: the CronJob's pods fail on a host that does not exist.
symptom: Job failed to complete.
service: backup
alert: {alertname: KubeJobFailed, pod: kps-kube-state-metrics-6c8f7d9b54-x2k7q, container: kube-state-metrics, job_name: $JOB,
  condition: 'true'}
culprit: backup
faults: [JobFailed, WrongAddress]
mentions: [old-db]
objects:
- name: backup
  kind: CronJob
  job: {backoffLimit: 1}
  run: 'echo "starting backup"; echo ''pg_dump: error: could not translate host name "old-db" to address: Name or service
    not known''; exit 1'
