# See what this file would do with "slipway plan -f FILE", then build it with "slipway apply -f FILE".
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: openstack
spec:
  provider:
    openstack:
      # An entry of your clouds.yaml. Leave it out to log in with the OS_* variables.
      cloud: openstack

      # Slipway makes a network, a subnet and a router, unless you name a network.
      # network: my-network
      # externalNetwork: public
      # nameservers: [192.0.2.53]

      # One floating IP for SSH. Without a bastion, each machine on Slipway's own network gets one.
      bastion: {}

      # Only these two ports are open, and by default to everyone.
      # allowedRanges:
      #   api: [192.0.2.0/24]
      #   ssh: [192.0.2.0/24]

  # The API gets an Octavia load balancer, or else an address that the control planes pass among themselves.
  controlPlane:
    count: 3
    machine:
      # See "openstack image list" and "openstack flavor list". A stock Ubuntu, Debian or Rocky cloud image will do.
      image: ubuntu-24.04
      size: m1.medium
      # Boot from a volume of this size.
      # diskGiB: 40

  workers:
    - name: general
      count: 2
      # zones: [az1, az2]
      machine:
        image: ubuntu-24.04
        size: m1.large
