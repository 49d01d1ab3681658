answer: API_PORT is a tcp:// address because a Service is called api; no file's permissions are at fault.
symptom: console crashes
service: console
culprit: console
faults: [CrashLoop]
mentions: ['tcp://']
objects:
- {name: api, port: 8080}
- name: console
  port: 8080
  run: |
    echo "Error: listen EACCES: permission denied $API_PORT"
    echo '    at Server.setupListenHandle [as _listen2] (node:net:1800:21)'
    echo '    at listenInCluster (node:net:1865:12) {'
    echo "  code: 'EACCES',"; echo '  errno: -13,'; echo "  syscall: 'listen',"; echo "  address: '$API_PORT',"; echo '  port: -1'; echo '}'
    echo; echo 'Node.js v20.11.0'
    exit 1
