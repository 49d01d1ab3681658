answer: the server goes to the background, so the container ends with code 0.
symptom: site keeps restarting with no error
service: site
culprit: site
faults: [CrashLoop]
mentions: [code 0]
objects:
- {name: site, port: 8080, run: httpd -p 8080; echo "server started in the background"}
