import { mkdir, writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, posix } from 'node:path';
import { applyObjects } from '../addons/apply.ts';
import type { AddonCluster } from '../addons/cluster.ts';
import { Clone, type Login } from '../addons/flux/git.ts';
import { type Edits, editsFor, type Layout, listedIn, loginSecretOf, specFileOf } from '../addons/flux/layout.ts';
import { parseManifests } from '../addons/manifests.ts';
import { referenceTo } from '../addons/objects.ts';
import { checkObjects } from '../addons/readiness.ts';
import { complaintOf, inScratch } from '../addons/tools.ts';
import type { Step, Task } from '../engine/step.ts';
import type { KubeObject } from '../kube/objects.ts';
import { clusterDefinition } from '../state/secrets-definition.ts';
import { codeOf, findingOf, refuseOnErrors, SlipwayError } from '../model/error.ts';
import { clusterSubject, type Finding } from '../model/finding.ts';
import type { ClusterSpec } from '../spec/schema.ts';
import { boundsOf } from '../util/confined.ts';
import { fingerprint } from '../util/fingerprint.ts';
import { type Environment, run } from '../util/process.ts';
import { portable } from './move/portable.ts';
import { readCredential, readSecret } from './secrets.ts';
import type { Session } from './session.ts';

const PUSHES = 3;
const PATIENCE_MS = 180_000;

type Settings = NonNullable<ClusterSpec['gitops']>;
type Prepared = { readonly steps: readonly Step[]; readonly findings: readonly Finding[] };
type Holder = Pick<Session, 'record' | 'context' | 'name' | 'update'>;

const invalid = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'GITOPS_INVALID', fix, badInput: true });

const lacking = (message: string, fix: string): SlipwayError =>
  new SlipwayError(message, { code: 'CREDENTIAL_MISSING', fix });

async function loginOf(settings: Settings, env: Environment, signal: AbortSignal): Promise<Login> {
  const { repository, token = { env: 'GITHUB_TOKEN' }, privateKey, passphrase } = settings;
  const { protocol, hostname, port } = new URL(repository);
  if (protocol === 'https:') return { token: await readCredential(token, env) };
  if (!privateKey) throw lacking('Flux needs a key for an ssh:// repository.', 'Set spec.gitops.privateKey.');
  if (!settings.knownHostsFile && boundsOf(env))
    throw lacking('A confined spec has no known hosts of its own.', 'Set spec.gitops.knownHostsFile.');
  const file = settings.knownHostsFile ?? join(env['HOME'] ?? homedir(), '.ssh', 'known_hosts');
  const bare = hostname.replace(/^\[|\]$/g, '');
  const host = port && port !== '22' ? `[${bare}]:${port}` : bare;
  const { stdout } = await run('ssh-keygen', ['-F', host, '-f', file], { env, signal });
  const knownHosts = stdout.replace(/^#.*\n/gm, '');
  if (!knownHosts) throw lacking(`${file} has no key of ${host}.`, "Add the git server's host key to it.");
  const key = await readSecret(privateKey, env);
  return { key, knownHosts, passphrase: passphrase && (await readCredential(passphrase, env)) };
}

function placeOf(
  { repository: url, branch = 'main', namespace = 'flux-system', ...rest }: Settings,
  name: string,
): Pick<Layout, 'url' | 'branch' | 'path' | 'namespace'> {
  const path = posix.normalize(rest.path ?? `clusters/${name}`).replace(/\/$/, '');
  if (!/^(https|ssh):\/\/[^-]/.test(url) || !URL.canParse(url))
    throw invalid(
      'spec.gitops.repository is not an https:// or ssh:// URL.',
      'Write git@HOST:PATH as ssh://git@HOST/PATH.',
    );
  if (/^$|^\/|(^|\/)(\.\.|\.git)(\/|$)/i.test(path))
    throw invalid('spec.gitops.path is not a folder in the repository.', `Write a path such as clusters/${name}.`);
  if (!/^\w[-\w./]*$/.test(branch) || branch.includes('..'))
    throw invalid('spec.gitops.branch is not the name of a branch.', 'Use letters, digits, "_", "-", "." and "/".');
  return { url, branch, path, namespace };
}

/** Flux's own manifests, in the version of the `flux` that is installed. */
async function componentsOf({ record, context }: Holder, { namespace }: Layout, signal: AbortSignal): Promise<string> {
  const args = [
    'install',
    '--export',
    `--namespace=${namespace}`,
    `--cluster-domain=${record.cluster.spec.network.dnsDomain}`,
  ];
  const output = await run('flux', args, { env: context.env, signal });
  if (output.exitCode === 0) return output.stdout;
  throw new SlipwayError(`flux cannot print its manifests: ${complaintOf(output)}`, {
    code: 'GITOPS_FLUX_FAILED',
    fix: 'Install a version of flux with which `flux install --export` works.',
  });
}

function inClone<T>(
  holder: Holder,
  layout: Layout,
  signal: AbortSignal,
  use: (clone: Clone, edits: Edits, scratch: string) => Promise<T>,
): Promise<T> {
  return inScratch(async (scratch) => {
    const clone = await Clone.open(layout, scratch, holder.context.env, signal);
    return use(clone, await editsFor(layout, clone.directory, () => componentsOf(holder, layout, signal)), scratch);
  });
}

async function kustomized({ tools }: AddonCluster, folder: string, scratch: string, task: Task): Promise<string> {
  const built = await tools.run('kubectl', ['kustomize', '--', folder], scratch, task);
  if (built.exitCode === 0) return built.stdout;
  throw invalid(`Kustomize cannot build ${basename(folder)}: ${complaintOf(built)}`, 'Correct it in git.');
}

/**
 * Returns Flux's objects as the repository has them, or none if another cluster's Flux reads the folder. Kustomize
 * follows paths and URLs, so a confined spec's folder that needs it is `unbuilt`.
 */
async function write(
  holder: Holder,
  layout: Layout,
  cluster: AddonCluster,
  task: Task,
): Promise<KubeObject[] | 'unbuilt'> {
  for (let count = 0; count < PUSHES; count++) {
    const objects = await inClone(holder, layout, task.signal, async (clone, { files, isGuest }, scratch) => {
      for (const [path, text] of files) {
        await mkdir(dirname(join(clone.directory, path)), { recursive: true });
        await writeFile(join(clone.directory, path), text);
      }
      if (files.size > 0 && !(await clone.publish([...files.keys()], `Update the cluster ${layout.name}`)))
        return undefined;
      if (isGuest) return [];
      const file = posix.join(layout.path, layout.namespace);
      const folder = join(clone.directory, file);
      const bytes = await (boundsOf(holder.context.env)
        ? listedIn(folder)
        : kustomized(cluster, folder, scratch, task));
      if (bytes === undefined) return 'unbuilt';
      const parsed = parseManifests({ file, bytes }, () => ({ file }));
      refuseOnErrors(parsed.findings);
      return parsed.objects.map(({ object }) => object);
    });
    if (objects) return objects;
  }
  throw new SlipwayError(`Others keep pushing to ${layout.url}.`, {
    code: 'GITOPS_GIT_FAILED',
    fix: 'Repeat the command.',
  });
}

/** Returns why Flux is not at work yet, if it is not. */
async function install(
  cluster: AddonCluster,
  layout: Layout,
  objects: KubeObject[],
  patienceMs: number,
  task: Task,
): Promise<string | undefined> {
  const api = cluster.target.endpoint;
  // Flux applies the Cluster, so its kind has to exist. One that a manager has installed is that manager's.
  const definition = clusterDefinition();
  const isDefined = await api.find(await api.pathOf(definition, task.signal), task.signal);
  await applyObjects(
    cluster,
    [...objects, loginSecretOf(layout), ...(isDefined ? [] : [definition])],
    layout.namespace,
    task,
  );
  const references = objects.map((object) => referenceTo(object, layout.namespace));
  const { status, detail } = await checkObjects(api, 'flux', references, patienceMs, task);
  return status === 'passed' ? undefined : detail;
}

/** The step that brings the repository and Flux in line with `spec.gitops`, after `planned`. It looks at the repository now. */
export async function planGitOps(
  holder: Holder,
  planned: readonly Step[],
  reach: () => Promise<AddonCluster>,
  signal: AbortSignal,
  patienceMs: number = PATIENCE_MS,
): Promise<Prepared> {
  const { record, context, name } = holder;
  const { env } = context;
  const settings = record.cluster.spec.gitops;
  const subject = clusterSubject(name);
  const warning = (code: Uppercase<string>, message: string, fix: string): Finding => ({
    code,
    severity: 'warning',
    subject,
    message,
    fix,
  });
  const skipped = (why: string, fix: string): Prepared => ({
    steps: [],
    findings: [
      warning(
        'GITOPS_SKIPPED',
        `spec.gitops is not carried out: nothing is written to git, and Flux is left as it is. ${why}`,
        fix,
      ),
    ],
  });
  if (!settings) return { steps: [], findings: [] };
  try {
    const place = placeOf(settings, name);
    const { spec } = portable(record);
    const login = await loginOf(settings, env, signal);
    const done = fingerprint([spec, login]);
    if (record.gitops?.done === done) return { steps: [], findings: [] };
    const layout = { ...place, login, name, id: record.id, spec, written: record.gitops?.spec };
    const { isAhead, isGuest } = await inClone(holder, layout, signal, async (_, edits) => edits);
    const reason = `write the spec to ${place.url}${isGuest ? '' : ', and install Flux'}`;
    const step: Step = {
      id: 'gitops',
      title: 'setting up GitOps',
      subject,
      needs: planned.map(({ id }) => id),
      timeoutMs: 900_000,
      change: { action: 'configure', subject, disruption: 'none', reason },
      async run(task) {
        const cluster = await reach();
        const objects = await write(holder, layout, cluster, task);
        const written = isAhead ? (layout.written ?? '') : fingerprint(spec);
        await holder.update(() => (record.gitops = { spec: written, done: '' }));
        if (objects === 'unbuilt') {
          const message = `The spec is in git, and Flux is left as it is: ${place.path}/${place.namespace} needs Kustomize, which is not run for a confined spec.`;
          const fix = 'A Flux that runs applies that folder by itself. If none does, apply it with `kubectl apply -k`.';
          context.emit({ type: 'finding', finding: warning('FLUX_NOT_INSTALLED', message, fix) });
          return;
        }
        const trouble = isGuest ? undefined : await install(cluster, layout, objects, patienceMs, task);
        if (trouble === undefined)
          return void (isAhead || (await holder.update(() => (record.gitops = { spec: written, done }))));
        const fix = `Look at it with \`flux check\` and \`flux get all\`. The next \`slipway apply\` checks again.`;
        context.emit({
          type: 'finding',
          finding: warning('FLUX_NOT_READY', `Flux is installed, and not ready: ${trouble}`, fix),
        });
      },
    };
    const ahead = `${specFileOf(layout)} has been edited in the repository, differs from this spec, and is left as it is.`;
    return { steps: [step], findings: isAhead ? [warning('GITOPS_AHEAD', ahead, 'Make the two agree.')] : [] };
  } catch (error) {
    signal.throwIfAborted();
    const finding = findingOf(error);
    // A cluster must stay repairable from a computer that lacks these.
    const isUnequipped = /^(CREDENTIAL|PROGRAM)_MISSING$/.test(codeOf(error) ?? '');
    if (isUnequipped) return skipped(finding.message, finding.fix ?? '');
    if (!record.gitops || codeOf(error) === 'GITOPS_INVALID') return { steps: [], findings: [finding] };
    return skipped(finding.message, finding.fix ?? '');
  }
}
