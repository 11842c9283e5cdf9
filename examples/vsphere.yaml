# See what this file would do with "slipway plan -f FILE", then build it with "slipway apply -f FILE".
# The login comes from $VSPHERE_USERNAME, as in ops@vsphere.local, and $VSPHERE_PASSWORD.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: prod
spec:
  provider:
    vsphere:
      server: vcenter.example.com
      # Unless this computer trusts its certificate, give the thumbprint, or the CA as caFile.
      # thumbprint: "AB:CD:..."
      # Each is a name or a path. Leave out what there is only one of.
      datacenter: Datacenter
      computeCluster: Cluster
      datastore: datastore1
      network: VM Network
      # folder: Kubernetes
      # resourcePool: Kubernetes

  # An unused address on the machines' network, outside the DHCP range. One control plane holds it at a time.
  endpoint:
    host: 192.0.2.10

  # With no image named, Ubuntu's cloud image is imported once.
  controlPlane:
    count: 3
    machine: { cpus: 2, memoryMiB: 4096, diskGiB: 40 }

  workers:
    - name: general
      count: 2
      machine:
        cpus: 4
        memoryMiB: 8192
        diskGiB: 60
        # image: Templates/rocky-9
        # Fixed addresses instead of DHCP:
        # networks:
        #   - addresses: [192.0.2.20-192.0.2.39]
        #     prefixLength: 24
        #     gateway: 192.0.2.1
        #     nameservers: [192.0.2.1]
