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
  run: |
    exec python3 -uc '
    import os, time, urllib.request
    while not time.sleep(5):
        try: urllib.request.urlopen(os.environ["QUOTES_URL"], timeout=2)
        except OSError as error: print("ERROR GET", os.environ["QUOTES_URL"], error)'
