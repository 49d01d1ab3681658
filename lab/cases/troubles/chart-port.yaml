answer: the chart says 8080 everywhere, and the image listens on 80 without saying so.
report: https://github.com/nextcloud/helm/issues/328
symptom: the chart refuses to start
service: files
culprit: files
mentions: ['8080', refused, another port]
objects:
- name: files
  port: 8080
  run: echo "configured, resuming normal operations"; exec httpd -f -p 80
  container: {livenessProbe: {httpGet: {port: 8080}}, readinessProbe: {httpGet: {port: 8080}}}
