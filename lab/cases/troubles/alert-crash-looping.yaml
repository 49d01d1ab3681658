answer: the variable STAGE is not set.
symptom: Pod is crash looping.
service: mail-worker
alert: {alertname: KubePodCrashLooping, pod: $POD, container: main, reason: CrashLoopBackOff}
culprit: mail-worker
faults: [CrashLoop, BadRollout]
mentions: [STAGE]
objects:
- name: mail-worker
  run: echo "loading settings"; [ -n "$STAGE" ] || { echo "STAGE is not defined"; echo "shutting down"; exit 1; }; exec
    sleep 99999
  env: {STAGE: live}
then: |
  k set env deployment/mail-worker STAGE-
