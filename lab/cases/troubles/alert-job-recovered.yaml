answer: the Job in the alert failed once on a 429; later runs succeeded.
symptom: Job failed to complete.
service: export
alert: {alertname: KubeJobFailed, pod: kps-kube-state-metrics-6c8f7d9b54-x2k7q, container: kube-state-metrics, job_name: $JOB,
  condition: 'true'}
culprit: export
faults: [JobFailed]
mentions: ['429']
objects:
- name: export
  kind: CronJob
  job: {backoffLimit: 0}
  run: mkdir /state/first 2>/dev/null || { echo "exported"; exit 0; }; echo "ERROR the bucket answered 429 SlowDown"; exit
    1
  container:
    volumeMounts:
    - {name: state, mountPath: /state}
  pod:
    volumes:
    - name: state
      hostPath: {path: /run/case-export, type: DirectoryOrCreate}
