answer: the template is already reverted; the broken pod keeps the bad revision until it is deleted.
symptom: we rolled back, but ledger still has a pod down
service: ledger
culprit: ledger
faults: [BadRollout, CrashLoop]
mentions: [delete pod, ledger-1]
objects:
- name: ledger
  kind: StatefulSet
  port: 8080
  run: '[ -z "$FLAGS" ] || { echo "error: unknown flag $FLAGS"; exit 2; }; exec httpd -f -p 8080'
  container:
    readinessProbe:
      tcpSocket: {port: 8080}
      periodSeconds: 5
  spec: {replicas: 2}
then: |
  k set env statefulset/ledger FLAGS=--fast-sync
  sleep 25
  k rollout undo statefulset/ledger
