# Bare-metal servers, installed over the network. Their disks are ERASED: `slipway plan` lists which.
# Replace the addresses with your own, export BMC_USERNAME and BMC_PASSWORD, and run Slipway as root on their network.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: rack
spec:
  kubernetes:
    version: '1.34'
  provider:
    metal:
      # Or list the machines in EKS Anywhere's format: hardwareCsv: ./hardware.csv
      machines:
        - name: rack1-1
          mac: '52:54:00:00:00:01'
          address: 192.0.2.11
          prefixLength: 24
          gateway: 192.0.2.1
          nameservers: [192.0.2.53]
          disk: /dev/sda
          labels: { type: cp }
          # Its certificate is checked: add its thumbprint or a caFile.
          bmc: { address: 198.51.100.11 }
        - name: rack1-2
          mac: '52:54:00:00:00:02'
          address: 192.0.2.12
          prefixLength: 24
          gateway: 192.0.2.1
          nameservers: [192.0.2.53]
          mtu: 9000
          bond: { macs: ['52:54:00:00:01:02'] }
          disk: serial:S4EWNX0R123456
          labels: { type: worker }
          bmc: { address: 198.51.100.12, protocol: ipmi }
      # Where the network has a DHCP server of its own:
      # boot: { dhcp: proxy }
  # A free address on the machines' network, which the control planes share.
  endpoint:
    host: 192.0.2.10
  controlPlane:
    count: 1
    machine:
      selector: { type: cp }
      # A raw disk image with cloud-init, plain or compressed. Add its imageChecksum.
      image: https://images.example.com/ubuntu-24.04.raw.gz
  workers:
    - name: general
      count: 1
      machine:
        selector: { type: worker }
        image: https://images.example.com/ubuntu-24.04.raw.gz
