# Who did what to which object. Bodies are left out, so no secret reaches the log.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    resources: [{ group: '', resources: [secrets] }]
  - level: None
    nonResourceURLs: ['/healthz*', '/livez*', '/readyz*', '/version']
  - level: None
    resources:
      - { group: '', resources: [events] }
      - { group: events.k8s.io }
      - { group: coordination.k8s.io }
  - level: None
    verbs: [get, list, watch]
    userGroups: ['system:nodes', 'system:serviceaccounts:kube-system']
  - level: None
    verbs: [get, list, watch]
    users: ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler']
  - level: Metadata
