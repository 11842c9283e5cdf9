import { didYouMean } from '../../util/suggest.ts';
import type { Draft } from '../draft.ts';
import type { Field } from '../field.ts';

/** The fields of KubeletConfiguration v1beta1. */
const FIELDS = `
  address allowedUnsafeSysctls authentication authorization cgroupDriver cgroupRoot cgroupsPerQOS clusterDNS
  clusterDomain configMapAndSecretChangeDetectionStrategy containerLogMaxFiles containerLogMaxSize
  containerLogMaxWorkers containerLogMonitorInterval containerRuntimeEndpoint contentType cpuCFSQuota
  cpuCFSQuotaPeriod cpuManagerPolicy cpuManagerPolicyOptions cpuManagerReconcilePeriod crashLoopBackOff
  enableContentionProfiling enableControllerAttachDetach enableDebugFlagsHandler enableDebuggingHandlers
  enableProfilingHandler enableServer enableSystemLogHandler enableSystemLogQuery enforceNodeAllocatable eventBurst
  eventRecordQPS evictionHard evictionMaxPodGracePeriod evictionMinimumReclaim evictionPressureTransitionPeriod
  evictionSoft evictionSoftGracePeriod failCgroupV1 failSwapOn featureGates fileCheckFrequency hairpinMode
  healthzBindAddress healthzPort httpCheckFrequency imageGCHighThresholdPercent imageGCLowThresholdPercent
  imageMaximumGCAge imageMinimumGCAge imagePullCredentialsVerificationPolicy imageServiceEndpoint iptablesDropBit
  iptablesMasqueradeBit kernelMemcgNotification kubeAPIBurst kubeAPIQPS kubeReserved kubeReservedCgroup kubeletCgroups
  localStorageCapacityIsolation logging makeIPTablesUtilChains maxOpenFiles maxParallelImagePulls maxPods
  memoryManagerPolicy memoryReservationPolicy memorySwap memoryThrottlingFactor mergeDefaultEvictionSettings
  nodeLeaseDurationSeconds nodeStatusMaxImages nodeStatusReportFrequency nodeStatusUpdateFrequency oomScoreAdj podCIDR
  podLogsDir podPidsLimit podsPerCore port preloadedImagesVerificationAllowlist protectKernelDefaults providerID
  qosReserved readOnlyPort registerNode registerWithTaints registryBurst registryPullQPS reservedMemory
  reservedSystemCPUs resolvConf rotateCertificates runOnce runtimeRequestTimeout seccompDefault serializeImagePulls
  serverTLSBootstrap showHiddenMetricsForVersion shutdownGracePeriod shutdownGracePeriodByPodPriority
  shutdownGracePeriodCriticalPods singleProcessOOMKill staticPodPath staticPodURL staticPodURLHeader
  streamingConnectionIdleTimeout syncFrequency systemCgroups systemReserved systemReservedCgroup tlsCertFile
  tlsCipherSuites tlsCurvePreferences tlsMinVersion tlsPrivateKeyFile topologyManagerPolicy
  topologyManagerPolicyOptions topologyManagerScope tracing userNamespaces volumePluginDir volumeStatsAggPeriod`
  .trim()
  .split(/\s+/);

const INTEGER =
  /^(port|max(Pods|OpenFiles|ParallelImagePulls)|pod(PidsLimit|sPerCore)|oomScoreAdj|evictionMaxPodGracePeriod)$|(Port|QPS|Burst|Percent|Bit|Seconds|Max(Files|Workers|Images))$/;
const BOOLEAN =
  /^(enable|fail|make|merge|protect|rotate|serialize|single)[A-Z]|^(cgroupsPerQOS|cpuCFSQuota|kernelMemcgNotification|localStorageCapacityIsolation|registerNode|runOnce|seccompDefault|serverTLSBootstrap)$/;

/** A number in quotes would otherwise show only when a kubelet fails to start. */
function typed(name: string, field: Field): Draft {
  if (INTEGER.test(name)) return field.as(field.integer());
  return BOOLEAN.test(name) ? field.as(field.boolean()) : field;
}

const fieldNamed = (key: string): string | undefined => FIELDS.find((each) => each.toLowerCase() === key.toLowerCase());

export type KubeletConfig = Record<string, Draft>;

export function kubeletConfig(given: Field): KubeletConfig {
  const config: KubeletConfig = {};
  for (const [key, field] of given.entries()) {
    const name = fieldNamed(key);
    if (key === 'kind' || key === 'apiVersion') field.settle();
    else if (name === 'providerID') field.refuse('cannot be set, since each machine has its own', 'Remove it.');
    else if (name) config[name] = typed(name, field);
    else {
      const fix = `${didYouMean(key, FIELDS)}Use the fields of KubeletConfiguration.`;
      field.refuse('is an unknown field', fix, 'SOURCE_UNKNOWN_FIELD');
    }
  }
  return config;
}

/** Bottlerocket has the kubelet's names for all its settings but one. The rest stay unread, and so are reported. */
export const bottlerocketKubeletConfig = (given: Field): KubeletConfig =>
  Object.fromEntries(
    given.entries().flatMap(([key, field]) => {
      const name = fieldNamed(key.replace(/^(clusterDNS)IPs$/i, '$1'));
      return name ? [[name, typed(name, field)]] : [];
    }),
  );
