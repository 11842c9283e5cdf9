# VMware's storage driver for Cloud Director's named disks. Its Secret is made when the cluster is.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: { name: named-disk.csi.cloud-director.vmware.com }
spec: { attachRequired: true, podInfoOnMount: false }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: vcd-csi-controller, namespace: kube-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: vcd-csi-controller }
rules:
  - { apiGroups: [''], resources: [nodes, pods], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, watch, create, update, patch, delete] }
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list, watch, update] }
  - { apiGroups: [''], resources: [persistentvolumeclaims/status], verbs: [update, patch] }
  - { apiGroups: [''], resources: [events], verbs: [list, watch, create, update, patch] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [get, list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch, update, patch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: vcd-csi-controller }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcd-csi-controller }
subjects: [{ kind: ServiceAccount, name: vcd-csi-controller, namespace: kube-system }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: vcd-csi-controller, namespace: kube-system }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector: { matchLabels: { app: vcd-csi-controller } }
  template:
    metadata: { labels: { app: vcd-csi-controller } }
    spec:
      serviceAccountName: vcd-csi-controller
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      tolerations: [{ key: node-role.kubernetes.io/control-plane, effect: NoSchedule }]
      containers:
        - name: driver
          image: projects.registry.vmware.com/vmware-cloud-director/cloud-director-named-disk-csi-driver:1.6.0
          command:
            - /opt/vcloud/bin/cloud-director-named-disk-csi-driver
            - --cloud-config=/etc/kubernetes/vcloud/basic-auth/config.yaml
            - --endpoint=unix:///csi/csi.sock
          env: [{ name: NODE_ID, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
          volumeMounts:
            - { name: socket, mountPath: /csi }
            - { name: config, mountPath: /etc/kubernetes/vcloud/basic-auth, readOnly: true }
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v2.2.2
          args: [--csi-address=/csi/csi.sock, --default-fstype=ext4, --timeout=300s]
          volumeMounts: [{ name: socket, mountPath: /csi }]
        - name: attacher
          image: registry.k8s.io/sig-storage/csi-attacher:v3.2.1
          args: [--csi-address=/csi/csi.sock, --timeout=180s]
          volumeMounts: [{ name: socket, mountPath: /csi }]
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v1.4.0
          args: [--csi-address=/csi/csi.sock, --timeout=30s]
          volumeMounts: [{ name: socket, mountPath: /csi }]
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: config, secret: { secretName: vcd-csi } }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: vcd-csi-node, namespace: kube-system }
spec:
  selector: { matchLabels: { app: vcd-csi-node } }
  template:
    metadata: { labels: { app: vcd-csi-node } }
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{ operator: Exists }]
      containers:
        - name: driver
          image: projects.registry.vmware.com/vmware-cloud-director/cloud-director-named-disk-csi-driver:1.6.0
          command:
            - /opt/vcloud/bin/cloud-director-named-disk-csi-driver
            - --nodeid=$(NODE_ID)
            - --cloud-config=/etc/kubernetes/vcloud/basic-auth/config.yaml
            - --endpoint=unix:///csi/csi.sock
          env: [{ name: NODE_ID, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
          securityContext: { privileged: true }
          volumeMounts:
            - { name: socket, mountPath: /csi }
            - { name: config, mountPath: /etc/kubernetes/vcloud/basic-auth, readOnly: true }
            - { name: devices, mountPath: /dev, mountPropagation: HostToContainer }
            - { name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional }
            - { name: staging, mountPath: /var/lib/kubelet/plugins/kubernetes.io/csi, mountPropagation: Bidirectional }
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.2.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/named-disk.csi.cloud-director.vmware.com/csi.sock
          volumeMounts:
            - { name: socket, mountPath: /csi }
            - { name: registration, mountPath: /registration }
      volumes:
        - { name: config, secret: { secretName: vcd-csi } }
        - { name: devices, hostPath: { path: /dev, type: Directory } }
        - { name: pods, hostPath: { path: /var/lib/kubelet/pods, type: DirectoryOrCreate } }
        - { name: staging, hostPath: { path: /var/lib/kubelet/plugins/kubernetes.io/csi, type: DirectoryOrCreate } }
        - { name: registration, hostPath: { path: /var/lib/kubelet/plugins_registry, type: DirectoryOrCreate } }
        - name: socket
          hostPath: { path: /var/lib/kubelet/plugins/named-disk.csi.cloud-director.vmware.com, type: DirectoryOrCreate }
