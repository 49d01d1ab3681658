answer: the pod is evicted when its emptyDir scratch passes its sizeLimit.
symptom: render pods keep being replaced in mid-job
service: render
culprit: render
faults: [Evicted]
mentions: [scratch]
objects:
- name: render
  port: 8080
  run: httpd -p 8080; sleep 20; echo "unpacking job"; dd if=/dev/zero of=/scratch/job bs=1M count=3 2>/dev/null; exec sleep
    99999
  container:
    volumeMounts:
    - {name: scratch, mountPath: /scratch}
  pod:
    volumes:
    - name: scratch
      emptyDir: {sizeLimit: 1Mi}
