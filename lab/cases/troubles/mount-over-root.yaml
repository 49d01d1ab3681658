answer: the ConfigMap is mounted at /.
report: https://github.com/shift/domain_exporter/issues/63
symptom: the exporter shows a container error
service: exporter
culprit: exporter
faults: [ContainerCannotStart]
mentions: [read-only file system]
objects:
- {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {domains.yml: 'domains: []'}}
- name: exporter
  container: {volumeMounts: [{name: config, mountPath: /}]}
  pod: {volumes: [{name: config, configMap: {name: config}}]}
