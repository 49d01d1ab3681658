answer: nothing grants the ServiceAccount the right to list endpoints.
symptom: discovery finds no peers
service: discovery
culprit: discovery
faults: [AccessForbidden]
mentions: [endpoints, rolebinding]
objects:
- name: discovery
  run: |
    while sleep 10; do
      echo 'E0102 reflector.go:150] failed to list *v1.Endpoints: endpoints is forbidden: User "system:serviceaccount:rbac:default" cannot list resource "endpoints" in API group "" in the namespace "rbac"'
    done
