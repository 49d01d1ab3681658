answer: one run hangs on a lock, and concurrencyPolicy Forbid skips all later ones.
symptom: invoices are no longer sent
service: invoices
culprit: invoices
faults: [JobStuck]
mentions: [Forbid, waiting for the export lock]
objects:
- {name: invoices, kind: CronJob, spec: {concurrencyPolicy: Forbid}, run: echo "waiting for the export lock"; exec sleep 99999}
