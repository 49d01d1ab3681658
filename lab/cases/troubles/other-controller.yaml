answer: the pods of another controller's workload name a priority class that does not exist.
symptom: search has no pods
service: search
culprit: search
faults: [AdmissionDenied]
mentions: [gold]
objects:
- name: search-7d9c5b6f4
  kind: ReplicaSet
  labels: {app: search}
  pod: {priorityClassName: gold}
  metadata:
    ownerReferences:
    - {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: search, uid: 5c0e7a0e-11aa-4b0e-8d0a-3f6f1c2a7e12, controller: true}
