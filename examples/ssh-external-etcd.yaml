# Seven existing hosts behind a jump host. With etcd on its own machines, two control planes are enough.
# Replace the 192.0.2.x addresses and the example.com name with your own.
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
      sudoPassword: { env: SUDO_PASSWORD }
      jump:
        - address: 192.0.2.2
          user: ops
  # Your own load balancer, which forwards TCP to port 6443 of both control planes.
  endpoint:
    host: api.example.com
    port: 6443
  controlPlane:
    hosts: [192.0.2.11, 192.0.2.12]
  etcd:
    hosts: [192.0.2.31, 192.0.2.32, 192.0.2.33]
  workers:
    - name: general
      hosts:
        - 192.0.2.21
        - address: 192.0.2.22
          name: big-worker
          port: 2222
