answer: the volume is in a zone that has no node.
report: https://releaserun.github.io/stories/kubernetes-gotchas.html
symptom: Pod has been in a non-ready state for more than 15 minutes.
service: search
alert: {alertname: KubePodNotReady, pod: $POD}
culprit: search
mentions: [zone-b]
objects:
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: zonal}
  spec:
    storageClassName: zonal
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteOnce]
    hostPath: {path: /run/case-zonal, type: DirectoryOrCreate}
    nodeAffinity:
      required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}]}]}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- {name: search, kind: StatefulSet, pod: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}
