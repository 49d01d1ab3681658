answer: a finalizer whose controller is gone keeps the deleted pod, so the StatefulSet cannot replace it.
symptom: StatefulSet has not matched the expected number of replicas.
alert: {alertname: KubeStatefulSetReplicasMismatch, statefulset: vault}
culprit: vault
faults: [DeletionStuck]
mentions: [example.com/backup, vault-0]
objects:
- {name: vault, kind: StatefulSet, port: 8200}
then: |
  k patch pod vault-0 --type=merge -p '{"metadata": {"finalizers": ["example.com/backup"]}}'
  k delete pod vault-0 --wait=false
