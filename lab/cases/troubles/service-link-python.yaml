answer: Kubernetes sets VIEWER_PORT to a tcp:// address because the Service is called viewer.
symptom: viewer crashes since it got a Service
service: viewer
culprit: viewer
faults: [CrashLoop]
mentions: ['tcp://']
objects:
- name: viewer
  port: 8080
  run: |
    echo 'Traceback (most recent call last):'
    echo '  File "/app/start.py", line 31, in <module>'
    echo '    port = int(os.environ.get("VIEWER_PORT", 8080))'
    echo '           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^'
    echo "ValueError: invalid literal for int() with base 10: '$VIEWER_PORT'"
    exit 1
