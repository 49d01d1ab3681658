answer: the new volume holds lost+found, so the database refuses to initialise it.
report: https://github.com/helm/charts/issues/3413
symptom: mysql does not start
service: mysql
culprit: mysql
faults: [CrashLoop]
mentions: [data directory has files]
objects:
- name: mysql
  port: 3306
  run: |
    echo "Initializing database"
    echo "0 [Warning] an option is deprecated"
    echo "0 [ERROR] --initialize specified but the data directory has files in it. Aborting."
    echo "0 [ERROR] Aborting"; exit 1
