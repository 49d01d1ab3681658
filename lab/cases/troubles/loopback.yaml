answer: quotes listens on 127.0.0.1, so only its own pod can reach it.
symptom: the page shows no prices
service: page
culprit: quotes
faults: [ListensOnLoopback]
mentions: [127.0.0.1]
objects:
- {name: quotes, port: 5000, run: 'echo " * Running on http://127.0.0.1:5000"; exec httpd -f -p 127.0.0.1:5000'}
- name: page
  env: {QUOTES_URL: 'http://quotes:5000'}
  run: while sleep 5; do wget -q -T 2 -O /dev/null $QUOTES_URL; done
