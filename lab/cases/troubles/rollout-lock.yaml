answer: the new pod cannot take the lock that the old pod holds, and the old one waits for the new; it needs strategy Recreate.
symptom: the new version never goes live
service: index
culprit: index
faults: [CrashLoop, BadRollout]
mentions: [LOCK]
objects:
- name: index
  port: 8080
  run: 'mkdir /data/LOCK 2>/dev/null || { echo "error: /data/LOCK is held by another process"; exit 1; }; exec httpd -f
    -p 8080'
  container:
    readinessProbe:
      tcpSocket: {port: 8080}
      periodSeconds: 5
    volumeMounts:
    - {name: data, mountPath: /data}
  pod:
    volumes:
    - name: data
      persistentVolumeClaim: {claimName: index}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: index}
  spec:
    storageClassName: index
    capacity: {storage: 1Gi}
    accessModes: [ReadWriteOnce]
    hostPath: {path: /run/case-index, type: DirectoryOrCreate}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: index}
  spec:
    storageClassName: index
    accessModes: [ReadWriteOnce]
    resources:
      requests: {storage: 1Gi}
then: |
  k set env deployment/index RELEASE=2
