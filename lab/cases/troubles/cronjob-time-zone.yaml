answer: nothing is broken. The schedule has no time zone, so its hour is not the asker's.
report: https://mikepietsch.com/tech/kubernetes/10.04-cronjob-scheduled-jobs-with-cron-syntax/
symptom: the report did not run at 6:30
service: report
culprit: null
mentions: [time zone]
objects:
- {name: report, kind: CronJob, spec: {schedule: 30 6 29 2 *}, run: echo done}
