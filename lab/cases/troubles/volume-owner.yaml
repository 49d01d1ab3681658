answer: the database's user may not change its volume, so it is down, and its client waits for it.
report: https://github.com/deep-security/smartcheck-helm/issues/19
symptom: the scanner never comes up
service: scanner
culprit: db
faults: [PermissionDenied]
mentions: [not permitted]
objects:
- name: db
  port: 5432
  run: chmod 700 /data || { echo "The files of this system will be owned by user postgres."; exit 1; }
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  pod: {securityContext: {runAsUser: 999}, volumes: [{name: data, emptyDir: {}}]}
- name: scanner
  port: 8080
  env: {DB_HOST: db}
  pod:
    initContainers:
    - {name: db-init, run: 'until nc -w 1 $DB_SERVICE_HOST 5432 </dev/null 2>/dev/null; do echo "waiting for the database"; sleep 5; done'}
