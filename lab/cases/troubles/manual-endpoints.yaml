answer: the Service has no selector, and the port of its hand-made EndpointSlice has another name than its own.
report: https://github.com/kubernetes/kubernetes/issues/123954
symptom: orders cannot reach the old database
service: orders
culprit: legacy
mentions: [EndpointSlice]
objects:
- {apiVersion: v1, kind: Service, metadata: {name: legacy}, spec: {ports: [{port: 5432}]}}
- apiVersion: discovery.k8s.io/v1
  kind: EndpointSlice
  metadata: {name: legacy-1, labels: {kubernetes.io/service-name: legacy}}
  addressType: IPv4
  ports: [{name: sql, port: 5432}]
  endpoints: [{addresses: [10.244.3.250]}]
- name: orders
  env: {DB_ADDR: 'legacy:5432'}
  run: while sleep 5; do nc -w 1 $LEGACY_SERVICE_HOST 5432 </dev/null; done
