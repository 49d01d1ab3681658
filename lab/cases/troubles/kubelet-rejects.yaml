answer: the pods name their node, which skips the scheduler, and the kubelet turns each one down.
report: https://github.com/kubernetes/kubernetes/issues/131116
symptom: many failed pods and no work done
service: stress
culprit: stress
mentions: [NodeAffinity]
objects:
- {name: stress, kind: Job, spec: {backoffLimit: 2}, pod: {nodeName: node, nodeSelector: {pool: spot}}}
