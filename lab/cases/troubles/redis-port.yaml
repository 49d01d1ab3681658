answer: the Service is called redis, so REDIS_PORT is a tcp:// address, and the start script writes it into the configuration.
report: https://github.com/bitnami/bitnami-docker-redis/issues/175
symptom: Pod is crash looping.
service: redis
alert: {alertname: KubePodCrashLooping, pod: $POD, container: main}
culprit: redis
mentions: [REDIS_PORT]
objects:
- name: redis
  port: 6379
  run: |
    echo "*** FATAL CONFIG FILE ERROR ***"; echo "Reading the configuration file, at line 92"
    echo ">>> 'port $REDIS_PORT'"; echo "argument couldn't be parsed into an integer"; exit 1
