answer: the new version upgrades its data first, and the liveness probe kills it before it is done.
report: https://github.com/nextcloud/helm/issues/797
symptom: crash loop after the chart's update
service: cloud
culprit: cloud
faults: [LivenessProbeTooEarly]
mentions: [Upgrading]
objects:
- name: cloud
  port: 8080
  spec: {strategy: {type: Recreate}}
  run: '[ -z "$VERSION" ] || { echo "Upgrading from 32.0.0 ..."; sleep 200; }; exec httpd -f -p 8080'
  container: {livenessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 10}}
then: |
  k set env deployment/cloud VERSION=32.0.1
