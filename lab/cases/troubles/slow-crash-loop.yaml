answer: the worker runs for 40 s and dies of an exception, above the lines of its shutdown.
symptom: Pod is crash looping.
service: indexer
alert: {alertname: KubePodCrashLooping, pod: $POD, container: main, reason: CrashLoopBackOff}
culprit: indexer
faults: [CrashLoop]
mentions: [Unknown column]
objects:
- name: indexer
  run: |
    sleep 40
    echo 'ERROR Application run failed'
    echo 'org.example.BatchException: step failed'; printf '\tat org.example.Batch.run(Batch.java:41)\n'
    echo "Caused by: java.sql.SQLSyntaxErrorException: Unknown column 'sku' in 'field list'"
    printf '\tat org.example.Rows.read(Rows.java:7)\n\t... 12 more\n'
    echo 'INFO Closing the connection pool'; echo 'WARN Failed to flush metrics on shutdown'; exit 1
