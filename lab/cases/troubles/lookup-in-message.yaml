answer: sessions, in another namespace, was scaled to zero. The caller's message happens to say 'lookup failed'.
symptom: logins fail
service: login
culprit: sessions.shared-data
faults: [ScaledToZero, Unreachable]
mentions: [shared-data]
objects:
- name: sessions
  port: 6379
  metadata: {namespace: shared-data}
  service: {clusterIP: 10.96.0.77}
- name: login
  port: 8080
  run: |
    httpd -p 8080
    while sleep 3; do
      if nc -w 1 10.96.0.77 6379 </dev/null >/dev/null 2>&1; then echo "level=info msg=\"session lookup done\""
      else echo "level=error msg=\"session lookup failed\" err=\"dial tcp 10.96.0.77:6379: connect: connection refused\""; fi
    done
  env: {SESSIONS_ADDR: 'sessions.shared-data.svc.cluster.local:6379'}
first: |
  k create namespace shared-data
then: |
  k -n shared-data scale deployment/sessions --replicas=0
