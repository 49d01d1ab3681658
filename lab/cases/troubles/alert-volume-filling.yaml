answer: the claim archive-data belongs to archive; newsletter's crash has nothing to do with it.
symptom: PersistentVolume is filling up.
service: archive
alert: {alertname: KubePersistentVolumeFillingUp, job: kubelet, service: kps-kubelet, node: node, metrics_path: /metrics,
  persistentvolumeclaim: archive-data}
culprit: null
mentions: [archive-data]
objects:
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: archive}
  spec:
    storageClassName: archive
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteOnce]
    hostPath: {path: /run/case-archive, type: DirectoryOrCreate}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: archive-data}
  spec:
    storageClassName: archive
    accessModes: [ReadWriteOnce]
    resources:
      requests: {storage: 1Gi}
- name: archive
  port: 8080
  service: null
  container:
    volumeMounts:
    - {name: data, mountPath: /data}
  pod:
    volumes:
    - name: data
      persistentVolumeClaim: {claimName: archive-data}
- {name: newsletter, run: echo "FATAL template welcome.html is malformed"; exit 1}
