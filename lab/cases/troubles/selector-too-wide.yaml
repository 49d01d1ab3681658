answer: the router Service also selects the dashboard's pod, which does not serve its port.
symptom: half of the requests fail
service: edge
culprit: router
faults: [SelectorTooWide]
mentions: [dashboard, select]
objects:
- name: router
  labels: {app: router, component: router}
  port: 9000
  service:
    selector: {app: router}
- name: dashboard
  labels: {app: router, component: dashboard}
  port: 3000
  service: null
  spec: {replicas: 0}
- name: edge
  port: 8080
  run: |
    httpd -p 8080
    while sleep 3; do
      if nc -w 1 $ROUTER_SERVICE_HOST 9000 </dev/null >/dev/null 2>&1; then echo "level=info msg=\"request done\""
      else echo "level=error msg=\"request failed\" err=\"dial tcp $ROUTER_SERVICE_HOST:9000: connect: connection refused\""; fi
    done
  env: {ROUTER_ADDR: 'router:9000'}
then: |
  k scale deployment/dashboard --replicas=1
