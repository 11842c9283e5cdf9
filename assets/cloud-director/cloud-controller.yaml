# VMware's cloud controller for Cloud Director. Its Secret is made when the cluster is.
apiVersion: v1
kind: ServiceAccount
metadata: { name: vcd-cloud-controller, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: vcd-cloud-controller }
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, watch, update, patch, delete] }
  - { apiGroups: [''], resources: [services], verbs: [get, list, watch, update, patch] }
  - { apiGroups: [''], resources: [nodes/status, services/status], verbs: [update, patch] }
  - { apiGroups: [''], resources: [events], verbs: [create, update, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: vcd-cloud-controller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcd-cloud-controller }
subjects: [{ kind: ServiceAccount, name: vcd-cloud-controller, namespace: kube-system }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: vcd-cloud-controller, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader }
subjects: [{ kind: ServiceAccount, name: vcd-cloud-controller, namespace: kube-system }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: vcd-cloud-controller, namespace: kube-system }
spec:
  replicas: 1
  # Two of them on one control plane would want the same port.
  strategy: { type: Recreate }
  selector: { matchLabels: { app: vcd-cloud-controller } }
  template:
    metadata: { labels: { app: vcd-cloud-controller } }
    spec:
      serviceAccountName: vcd-cloud-controller
      priorityClassName: system-cluster-critical
      hostNetwork: true
      dnsPolicy: Default
      securityContext: { runAsUser: 1000 }
      nodeSelector: { node-role.kubernetes.io/control-plane: '' }
      tolerations: [{ operator: Exists, effect: NoSchedule }]
      containers:
        - name: cloud-controller
          image: projects.registry.vmware.com/vmware-cloud-director/cloud-provider-for-cloud-director:1.6.0
          command:
            - /opt/vcloud/bin/cloud-provider-for-cloud-director
            - --cloud-provider=vmware-cloud-director
            - --cloud-config=/etc/kubernetes/vcloud/basic-auth/config.yaml
            - --allow-untagged-cloud=true
          volumeMounts: [{ name: config, mountPath: /etc/kubernetes/vcloud/basic-auth, readOnly: true }]
      volumes: [{ name: config, secret: { secretName: vcd-cloud-controller } }]
