answer: the init container wait-db never ends, though the database is up; its log says why.
symptom: portal never comes up after install
service: portal
culprit: portal
mentions: [wait-db, no user name]
objects:
- {name: db, kind: StatefulSet, port: 5432}
- name: portal
  port: 8080
  pod:
    initContainers:
    - {name: wait-db, run: 'while :; do echo "db:5432 - not tried, no user name given"; echo "database not there yet"; sleep
        3; done'}
