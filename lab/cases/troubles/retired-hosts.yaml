answer: the two hosts in the new configuration do not exist. DNS answered, and is not at fault.
symptom: sync fails
service: sync
culprit: sync
faults: [WrongAddress]
mentions: [example.net]
never: [DnsFailure]
objects:
- name: sync
  env: {RATES_HOST: '', FEED_HOST: ''}
  run: |
    while sleep 5; do for host in $RATES_HOST $FEED_HOST; do
      echo "Get \"https://$host/v1\": dial tcp: lookup $host on 10.200.0.1:53: no such host"
    done; done
then: |
  k set env deployment/sync RATES_HOST=rates-old.example.net FEED_HOST=feed-v1.example.net
