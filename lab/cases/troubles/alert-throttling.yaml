answer: without metrics it cannot be proven; say that they are missing, and do not blame newsletter.
symptom: Processes experience elevated CPU throttling.
service: thumbs
alert: {alertname: CPUThrottlingHigh, pod: $POD, container: main, job: kubelet, service: kps-kubelet}
culprit: null
mentions: [Prometheus]
never: [Nothing that matters changed]
objects:
- name: thumbs
  run: while sleep 5; do md5sum /bin/busybox >/dev/null; echo "resized an image"; done
  container:
    resources:
      limits: {cpu: 10m}
- {name: newsletter, run: echo "FATAL template welcome.html is malformed"; exit 1}
