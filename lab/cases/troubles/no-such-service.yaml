answer: nothing is called paymnets; say so, and do not blame newsletter for it.
symptom: payments are slow
service: paymnets
culprit: null
mentions: [paymnets]
objects:
- {name: payments, port: 8080}
- {name: newsletter, run: echo "FATAL template welcome.html is malformed"; exit 1}
