answer: a login was turned on, and the liveness probe has none.
report: https://github.com/gomods/athens/issues/1560
symptom: the proxy restarts since the last release
service: proxy
culprit: proxy
faults: [LivenessProbeFailing]
mentions: ['401']
objects:
- name: proxy
  port: 3000
  run: 'mkdir /tmp/www; echo ok >/tmp/www/healthz; echo "$LOGIN" >/tmp/httpd.conf; exec httpd -f -p 3000 -h /tmp/www -c /tmp/httpd.conf'
  container: {livenessProbe: {httpGet: {port: 3000, path: /healthz}}}
then: |
  k set env deployment/proxy LOGIN=/:admin:example
