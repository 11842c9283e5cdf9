# Three control planes behind a load balancer, and two workers, as containers on this computer.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: ha
spec:
  provider:
    local: {}
  controlPlane:
    count: 3
  workers:
    - name: general
      count: 2
