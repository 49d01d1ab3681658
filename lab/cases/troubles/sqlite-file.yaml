answer: the host's folder belongs to root, so the program cannot create its database there.
report: https://github.com/patoarvizu/freqtrade-helm-chart/issues/4
symptom: the bot fails to load
service: bot
culprit: bot
mentions: [unable to open database file]
objects:
- name: bot
  run: exec python3 -c 'import sqlite3; sqlite3.connect("/data/trades.db").execute("create table t (x)")'
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  pod: {securityContext: {runAsUser: 1000}, volumes: [{name: data, hostPath: {path: /run/case-sqlite, type: DirectoryOrCreate}}]}
