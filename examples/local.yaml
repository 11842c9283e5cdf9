# One control plane and one worker, as containers on this computer.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: dev
spec:
  provider:
    local: {}
  controlPlane:
    count: 1
  workers:
    - name: general
      count: 1
