import { setMaxListeners } from 'node:events';
import { codeOf, findingOf, isTransient } from '../../model/error.ts';
import type { Finding } from '../../model/finding.ts';
import type { Environment } from '../../util/process.ts';
import { DEBIAN_IMAGE, defaultVersions, describeRelease, hostArchitecture, KUBE_VIP_IMAGE } from '../catalog.ts';
import { checkPackages } from '../packages/check.ts';
import type { Missing, ReleaseRequest } from '../request.ts';
import { downloadsOf, publishedChecksum } from './downloads.ts';
import { Http } from './http.ts';
import { Repository } from './registry.ts';

const PATIENCE_MS = 5_000;

/** Asks each server that the download needs for one small thing, all at once. */
export async function checkUpstream(
  request: ReleaseRequest,
  env: Environment,
  missing: Missing,
  cancel: AbortSignal,
): Promise<Finding[]> {
  const deadline = AbortSignal.timeout(PATIENCE_MS);
  const signal = AbortSignal.any([cancel, deadline]);
  setMaxListeners(0, signal);
  const subject = { kind: 'Release', name: request.version };
  const findings = await Http.use({ ...request, env, signal }, (http) =>
    Promise.all(
      probesOf(http, request, missing).map(async ({ host, run }): Promise<Finding[]> => {
        try {
          await run();
          return [];
        } catch (error) {
          cancel.throwIfAborted();
          if (error === deadline.reason) return [silent(host)];
          // A busy server is asked again during the download.
          const busy = codeOf(error) === 'DOWNLOAD_FAILED' && isTransient(error);
          return [{ ...findingOf(error, subject), severity: busy ? 'warning' : 'error' }];
        }
      }),
    ),
  );
  const distinct = [...new Map(findings.flat().map((it) => [`${it.code} ${it.subject.name}`, it])).values()];
  const unreachable = distinct.filter(({ code }) => code === 'DOWNLOAD_UNREACHABLE');
  if (unreachable.length === 0) return distinct;
  return [waysForward(request, env, unreachable), ...distinct.filter((it) => !unreachable.includes(it))];
}

function probesOf(http: Http, request: ReleaseRequest, missing: Missing): { host: string; run(): Promise<unknown> }[] {
  const { version, architecture, mirrors } = request;
  const nodes = downloadsOf(version, 'linux', architecture, mirrors);
  const { helm } = downloadsOf(version, process.platform, hostArchitecture(), mirrors);
  const { references } = describeRelease('upstream', version);
  const files = missing.programs ? [nodes.kubernetes('kubeadm'), nodes.containerd, helm] : [];
  const images = [
    ...(missing.programs ? [references['kube-apiserver'], references.probe] : []),
    ...(missing.nodeBase ? [DEBIAN_IMAGE] : []),
    ...(missing.kubeVip ? [KUBE_VIP_IMAGE] : []),
  ].map((reference) => new Repository(http, reference, request));
  return [
    ...files.map((file) => ({ host: file.url.host, run: () => publishedChecksum(http, file) })),
    ...images.map((image) => ({ host: image.host, run: () => image.probe() })),
  ];
}

const silent = (host: string): Finding => ({
  code: 'DOWNLOAD_UNREACHABLE',
  severity: 'error',
  subject: { kind: 'Server', name: host },
  message: `${host} did not answer within ${PATIENCE_MS / 1000} s.`,
  fix: 'Check the network.',
});

function waysForward(request: ReleaseRequest, env: Environment, unreachable: readonly Finding[]): Finding {
  const obstacles = checkPackages(request, env, { programs: true, nodeBase: request.nodeBase, kubeVip: false });
  const hosts = unreachable.map(({ subject }) => subject.name).join(', ');
  const problem = `Kubernetes ${request.version} cannot be downloaded: no answer from ${hosts}.`;
  const network =
    'Connect this computer to the internet, set a proxy (spec.proxy or HTTPS_PROXY), or name mirrors in spec.release.mirrors.';
  const packages = `--release-source packages, which has ${defaultVersions('packages').join(', ')}`;
  const neither = obstacles.length > 0;
  return {
    code: neither ? 'RELEASE_NO_SOURCE' : 'RELEASE_UNREACHABLE',
    severity: 'error',
    subject: { kind: 'Release', name: request.version },
    message: neither ? `${problem} It cannot be built from packages either.` : problem,
    evidence: [...unreachable, ...obstacles].map(({ subject, message }) => ({
      source: subject.kind === 'Server' ? 'upstream' : 'packages',
      text: message,
    })),
    fix: neither
      ? `${network} Or, as root on ${request.architecture} Linux with micromamba and mmdebstrap installed, use ${packages}.`
      : `${network} Or use ${packages}.`,
  };
}
