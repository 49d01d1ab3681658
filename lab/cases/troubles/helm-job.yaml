answer: the install Job is restarted in place, and fails on a release that is still pending.
report: https://github.com/rancher/rke2/issues/5492
symptom: Pod is crash looping.
service: helm-install
alert: {alertname: KubePodCrashLooping, pod: $POD, container: main}
culprit: helm-install
mentions: [another operation]
objects:
- name: helm-install
  kind: Job
  spec: {backoffLimit: 1000}
  pod: {restartPolicy: OnFailure}
  run: |
    echo "+ helm upgrade dns chart.tgz"
    echo "Error: UPGRADE FAILED: another operation (install/upgrade/rollback) is in progress"
    echo "+ echo 'Upgrade failed with error'"; echo "+ exit 1"; exit 1
