answer: the operator's bare database pod will not start for want of disk space, and says so at level info.
symptom: checkout fails
service: checkout
culprit: shopdb-rw
faults: [DiskFull, CrashLoop]
mentions: [disk space]
objects:
- apiVersion: v1
  kind: Service
  metadata: {name: shopdb-rw}
  spec:
    selector: {cnpg.io/cluster: shopdb, cnpg.io/instanceRole: primary}
    ports:
    - {port: 5432, targetPort: 5432}
- name: shopdb-1
  kind: Pod
  metadata:
    ownerReferences:
    - {apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: shopdb, uid: 0b1d6c1e-5a55-4c0e-9d0a-3f6f1c2a7e11, controller: true}
  labels: {cnpg.io/cluster: shopdb, cnpg.io/instanceName: shopdb-1, cnpg.io/instanceRole: primary}
  port: 5432
  service: null
  run: |
    echo '{"level":"info","msg":"instance manager starts"}'
    if [ ! -e /wal/full ]; then httpd -p 5432; until [ -e /wal/full ]; do sleep 3; done; fi
    echo '{"level":"info","msg":"too little disk space is left for WAL files, so the instance stays down"}'
    exit 4
  container:
    name: postgres
    readinessProbe:
      tcpSocket: {port: 5432}
      periodSeconds: 5
    volumeMounts:
    - {name: wal, mountPath: /wal}
  pod:
    volumes:
    - name: wal
      emptyDir: {}
- name: checkout
  port: 8080
  run: |
    httpd -p 8080
    while sleep 3; do
      if nc -w 1 $SHOPDB_RW_SERVICE_HOST 5432 </dev/null >/dev/null 2>&1; then echo "level=info msg=\"query done\""
      else echo "level=error msg=\"query failed\" err=\"dial tcp $SHOPDB_RW_SERVICE_HOST:5432: connect: connection refused\""; fi
    done
  env: {DATABASE_ADDR: 'shopdb-rw:5432'}
then: |
  k exec shopdb-1 -- touch /wal/full
