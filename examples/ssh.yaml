# Five existing hosts. The control planes run etcd and share a floating address.
# Replace the 192.0.2.x addresses with your own.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: prod
spec:
  kubernetes:
    version: '1.34'
  provider:
    ssh:
      user: ops
      keyFile: ~/.ssh/id_ed25519
  endpoint:
    host: 192.0.2.10
  controlPlane:
    hosts: [192.0.2.11, 192.0.2.12, 192.0.2.13]
  workers:
    - name: general
      hosts: [192.0.2.21, 192.0.2.22]
      labels:
        example.com/tier: general
