# A cluster in one vApp of VMware Cloud Director, behind the edge gateway of a routed network.
# Replace the names with your own, and export VCD_API_TOKEN, or VCD_USER and VCD_PASSWORD.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: tenant
spec:
  kubernetes:
    version: '1.34'
  provider:
    cloudDirector:
      server: vcd.example.com
      org: my-org
      vdc: my-vdc
      # Its static pool gives the machines their addresses. The control planes share one that lies outside the pool.
      network: my-routed-network
      # Forwards ports of the edge gateway to the API and to each machine's SSH. Its firewall must let you in.
      expose: true
      # Or put the gateway's load balancer in front of the API:
      # loadBalancer: {}
  controlPlane:
    count: 3
    machine:
      # Ubuntu's cloud image is imported into this catalog. To use a template of your own, add image: NAME.
      catalog: my-catalog
      cpus: 2
      memoryMiB: 4096
      diskGiB: 40
  workers:
    - name: general
      count: 2
      machine:
        catalog: my-catalog
        # Or a sizing policy, as size: NAME. diskType names a storage policy.
        cpus: 4
        memoryMiB: 8192
        diskGiB: 80
