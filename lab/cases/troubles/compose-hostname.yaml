answer: the address has the container's name, and the Service is svc-postgres.
report: https://github.com/TesslateAI/OpenSail/issues/96
symptom: the app cannot save anything
service: app
culprit: app
faults: [WrongAddress]
mentions: [svc-postgres]
objects:
- {name: svc-postgres, port: 5432}
- name: app
  port: 3000
  env: {DATABASE_URL: 'postgres://app@postgres:5432/app'}
  run: |
    httpd -p 3000
    while sleep 5; do echo "Error: getaddrinfo ENOTFOUND postgres"; done
