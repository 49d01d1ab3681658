answer: every upload has failed since the start, for want of a bucket. No word of the message is a service.
symptom: uploads fail
service: uploads
culprit: uploads
faults: [Errors]
mentions: [NoSuchBucket]
objects:
- {name: ad, port: 8080}
- name: uploads
  port: 8080
  run: |
    httpd -p 8080
    while sleep 5; do echo "ERROR upload failed for ad banner: NoSuchBucket, see https://docs.example.com/errors"; done
