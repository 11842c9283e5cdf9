/** A spec to start from, in version 2.1 of CSE's format. */
export const sampleOf = (kind: 'native' | 'TKGm'): string => `apiVersion: cse.vmware.com/v2.1
kind: ${kind}
metadata:
  name: my-cluster
  site: vcd.example.com
  orgName: my-org
  virtualDataCenterName: my-vdc
spec:
  distribution:
    # The Kubernetes version is read from this name.
    templateName: ${kind === 'TKGm' ? 'ubuntu-2404-kube-v1.34.3' : 'ubuntu-24.04_k8-1.34'}
    templateRevision: 1
  settings:
    ovdcNetwork: my-network
    sshKey: null
    rollbackOnFailure: true
    network:
      expose: false
  topology:
    controlPlane:
      count: 1
      sizingClass: null
      storageProfile: null
    workers:
      count: 2
      sizingClass: null
      storageProfile: null
`;
