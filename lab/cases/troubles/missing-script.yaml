answer: the chart mounts a ConfigMap that the user was meant to create.
report: https://github.com/deliveryhero/helm-charts/issues/182
symptom: the install hangs in ContainerCreating
service: master
culprit: master
faults: [MissingConfigMap]
mentions: [load-script]
objects:
- name: master
  container: {volumeMounts: [{name: script, mountPath: /mnt/script}]}
  pod: {volumes: [{name: script, configMap: {name: load-script}}]}
