answer: a pod of higher priority took the only device, and scorer's pod cannot return.
symptom: scorer is down
service: scorer
culprit: scorer
faults: [Preempted]
mentions: [trainer]
first: |
  k patch node node --subresource=status -p '{"status": {"capacity": {"example.com/device": "1"}}}'
  k create priorityclass urgent --value=1000
objects:
- {name: scorer, port: 8080, container: {resources: {limits: {example.com/device: 1}}}}
- {name: trainer, spec: {replicas: 0}, pod: {priorityClassName: urgent}, container: {resources: {limits: {example.com/device: 1}}}}
then: |
  k scale deployment/trainer --replicas=1
