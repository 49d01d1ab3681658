answer: the ConfigMap was edited, and the restart brought the bad value in. A rollback would not help.
symptom: pricing crashes
service: pricing
culprit: pricing
faults: [CrashLoop, BadConfigChange]
mentions: [edit configmap pricing]
never: [rollout undo]
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: pricing}, data: {WORKERS: '4'}}
- name: pricing
  port: 8080
  run: '[ "$WORKERS" = 4 ] || { echo "fatal: WORKERS is not a number"; exit 2; }; exec httpd -f -p 8080'
  container: {envFrom: [{configMapRef: {name: pricing}}]}
then: |
  k patch configmap pricing -p '{"data": {"WORKERS": "four"}}'
  sleep 3
  k rollout restart deployment/pricing
