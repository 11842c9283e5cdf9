import { type KubeClient, statusOf } from '../kube/client.ts';

const RBAC = 'rbac.authorization.k8s.io';

/**
 * Lets the API servers reach the kubelets by their certificate's name, with the binding that kubeadm makes for that.
 * From 1.37, and in later patches of 1.33 to 1.36, that certificate has no group of administrators. kubeadm's phase runs
 * only after the last control plane, and until then `kubectl logs` and `exec` would be refused.
 */
export async function allowKubeletAccess(api: Pick<KubeClient, 'create'>, signal: AbortSignal): Promise<void> {
  const binding = {
    apiVersion: `${RBAC}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'kubeadm:apiserver-kubelet-client' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'system:kubelet-api-admin' },
    subjects: [{ apiGroup: RBAC, kind: 'User', name: 'kube-apiserver-kubelet-client' }],
  };
  await api.create(`/apis/${RBAC}/v1/clusterrolebindings`, binding, signal).catch((error: unknown) => {
    if (statusOf(error) !== 409) throw error;
  });
}
