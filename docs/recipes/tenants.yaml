limits:
  - {name: org, rate: 100/hour}
  - {name: user, by: [client, "attr:user"], rate: 60/hour}
