# A cluster on Azure: three control planes over the region's zones, and a pool of workers in a scale set.
# Export AZURE_SUBSCRIPTION_ID, and AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET of a service principal.
# After `az login` those three are not needed, if the control planes have an identity.
apiVersion: slipway.dev/v1
kind: Cluster
metadata:
  name: prod
spec:
  kubernetes:
    version: '1.34'
  provider:
    azure:
      location: westeurope
      # resourceGroup: platform # By default one with the cluster's name. One that exists is never deleted.
      # allowedRanges: # Who may reach the two open ports. By default everyone.
      #   api: [192.0.2.0/24]
      #   ssh: [192.0.2.0/24]
  controlPlane:
    count: 3
    machine:
      size: Standard_D2s_v5
      diskGiB: 128
      # The cloud controller logs in with this, so that no secret is kept in the cluster.
      # identity: /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME
  workers:
    - name: general
      count: 2
      pool: true
      zones: ['1', '2', '3']
      machine:
        size: Standard_D4s_v5
        diskGiB: 128
        # spot: {}
