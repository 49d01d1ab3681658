answer: the variable has another name than the program reads, so it looks for Redis on its own loopback.
report: https://github.com/ThomasVitale/cloud-native-spring-in-action/issues/71
symptom: every request gets a 500
service: edge
culprit: edge
mentions: ['127.0.0.1:6379']
objects:
- {name: redis, port: 6379}
- name: edge
  port: 9000
  env: {SPRING_REDIS_HOST: redis}
  run: |
    httpd -p 9000
    while sleep 5; do
      echo "INFO GET /books"
      echo "ERROR 500 Server Error for HTTP GET /books"
      echo "io.lettuce.core.RedisConnectionException: Unable to connect to localhost/<unresolved>:6379"
      printf '\tat io.lettuce.core.RedisClient.connect(RedisClient.java:78)\n'
      echo "Caused by: java.net.ConnectException: Connection refused: localhost/127.0.0.1:6379"
    done
