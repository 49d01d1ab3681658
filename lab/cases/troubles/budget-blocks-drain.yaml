answer: minAvailable 1 over one replica allows no eviction.
symptom: the node drain hangs on the cache pod
service: cache
culprit: cache
faults: [EvictionBlocked]
mentions: [PodDisruptionBudget]
objects:
- {name: cache, port: 8080}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: cache}
  spec:
    minAvailable: 1
    selector:
      matchLabels: {app: cache}
then: |
  pod=$(k get pod -o jsonpath='{.items[0].metadata.name}')
  echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "'$pod'"}}' |
    k create --raw "/api/v1/namespaces/budget-blocks-drain/pods/$pod/eviction" -f - 2>&1 | grep 'disruption budget'
