answer: the Deployment is paused, so its new template is not rolled out.
symptom: the release does not go live
service: menu
culprit: menu
faults: [RolloutStuck]
mentions: [rollout resume]
objects:
- {name: menu, port: 8080}
then: |
  k rollout pause deployment/menu
  k set env deployment/menu RELEASE=2
