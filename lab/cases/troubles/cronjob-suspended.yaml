answer: the CronJob was suspended.
symptom: the nightly report is missing
service: report
culprit: report
faults: [JobNotStarted]
mentions: [suspend]
objects:
- {name: report, kind: CronJob, run: echo done}
then: |
  k patch cronjob report -p '{"spec": {"suspend": true}}'
