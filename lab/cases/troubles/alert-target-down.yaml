answer: the metrics Service forwards to 9102, and the pod serves metrics on 9100.
symptom: One or more targets are unreachable.
service: media-metrics
alert: {alertname: TargetDown, job: media-metrics, service: media-metrics}
culprit: media
faults: [WrongTargetPort]
mentions: ['9102']
objects:
- apiVersion: v1
  kind: Service
  metadata: {name: media-metrics}
  spec:
    selector: {app: media}
    ports:
    - {port: 9102, targetPort: 9102}
- name: media
  port: 8080
  run: httpd -p 9100; exec httpd -f -p 8080
  container:
    ports:
    - {name: http, containerPort: 8080}
    - {name: metrics, containerPort: 9100}
