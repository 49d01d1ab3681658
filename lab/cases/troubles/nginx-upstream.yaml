answer: nginx's upstream has another release's name; the Service is blue-backend.
symptom: gateway crashes after helm install
service: gateway
culprit: gateway
faults: [WrongAddress, CrashLoop]
mentions: [demo-backend]
objects:
- {name: blue-backend, port: 8080}
- {name: gateway, port: 8080, run: 'echo ''nginx: [emerg] host not found in upstream "demo-backend" in /etc/nginx/nginx.conf:14'';
    exit 1'}
