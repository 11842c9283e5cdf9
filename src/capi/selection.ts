import { refuseOnErrors, SlipwayError, usageError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import { type ComponentOptions, type Components, componentsOf } from './components.ts';
import type { Entry } from './inventory.ts';
import { byInstallOrder, CORE, isSame, labelOf, parseChoice, providerSubject } from './providers.ts';
import type { ProviderChoice, ProviderName, ProviderType } from './providers.ts';
import { contractOf, contractsBeside, NEWEST_CONTRACT, resolveRelease } from './releases.ts';
import type { Repositories } from './repository.ts';

/** The provider flags as they were typed. */
export type ProviderFlags = Readonly<Partial<Record<ProviderType, readonly string[]>>>;

export interface Wish extends ComponentOptions {
  readonly providers: ProviderFlags;
  /** If false, contracts that do not fit are only warned of. */
  readonly validate?: boolean | undefined;
}

export interface Present {
  readonly entries: readonly Entry[];
  /** That of the installed core provider. */
  readonly contract?: string | undefined;
}

/** "-" stands for no provider of that kind. */
export function choicesIn(flags: ProviderFlags): ProviderChoice[] {
  if (flags.CoreProvider?.includes('-')) throw usageError('--core cannot be "-".', 'Leave the flag out.');
  const choices = Object.entries(flags).flatMap(([type, names = []]) =>
    names.filter((name) => name !== '-' && name !== '').map((name) => parseChoice(name, type as ProviderType)),
  );
  const twice = choices.find((choice, index) => choices.findIndex((other) => isSame(choice, other)) !== index);
  if (twice)
    throw usageError(`${labelOf(twice)} is named twice.`, 'Name it once: a cluster runs one version of a provider.');
  return choices.toSorted(byInstallOrder);
}

function withDefaults(flags: ProviderFlags, entries: readonly Entry[]): ProviderFlags {
  if (entries.some((entry) => isSame(entry, CORE) && entry.proven)) return flags;
  const or = (type: ProviderType, name: string): readonly string[] => (flags[type]?.length ? flags[type] : [name]);
  return {
    ...flags,
    CoreProvider: or('CoreProvider', CORE.name),
    BootstrapProvider: or('BootstrapProvider', 'kubeadm'),
    ControlPlaneProvider: or('ControlPlaneProvider', 'kubeadm'),
  };
}

const clash = (entry: Entry, wanted: string): SlipwayError =>
  new SlipwayError(
    `${labelOf(entry)} ${entry.version} is installed in the namespace ${entry.namespace}, so it cannot be installed ${wanted}.`,
    {
      code: 'PROVIDER_INSTALLED',
      subject: providerSubject(entry),
      fix: 'Leave it out, or remove it first with `clusterctl delete`, which keeps its CRDs and their objects.',
    },
  );

const misfit = (provider: ProviderName & { version: string }, own: string, core: string): SlipwayError =>
  new SlipwayError(
    `${labelOf(provider)} ${provider.version} has the contract ${own}, but the core provider works with ${contractsBeside(core).join(' and ')}.`,
    {
      code: 'PROVIDER_CONTRACT',
      subject: providerSubject(provider),
      fix: 'Choose a version that fits (NAME:VERSION), or give --validate=false to install it anyway.',
    },
  );

/** Fetches and renders all that is still to be installed. Everything that is wrong is reported together. */
export async function selectProviders(
  repositories: Repositories,
  wish: Wish,
  { entries, contract }: Present,
): Promise<{ providers: Components[]; warnings: Finding[] }> {
  const providers: Components[] = [];
  const findings: Finding[] = [];
  let core = contract;
  let badInput = false;
  const note = (error: unknown, severity: Finding['severity'] = 'error'): undefined => {
    if (!(error instanceof SlipwayError) || !/^(PROVIDER|VARIABLE|YAML|SUBSTITUTION|FILE|ADDON)_/.test(error.code))
      throw error;
    badInput ||= error.badInput;
    findings.push(...error.findings.map((finding) => ({ ...finding, severity })));
  };
  const select = async (choice: ProviderChoice): Promise<void> => {
    const entry = entries.find((each) => isSame(each, choice));
    const { version = entry?.version } = choice;
    if (entry && (wish.namespace ?? entry.namespace) !== entry.namespace) throw clash(entry, `in ${wish.namespace}`);
    if (entry?.proven && version !== entry.version) throw clash(entry, `at ${version}`);
    if (entry?.proven) return;
    const isCore = isSame(choice, CORE);
    const release = await resolveRelease(repositories, { ...choice, version }, isCore ? NEWEST_CONTRACT : core);
    const severity = wish.validate === false ? 'warning' : 'error';
    const own = await contractOf(repositories, release).catch((error: unknown) => {
      if (severity === 'error') throw error;
      return note(error, severity);
    });
    if (isCore) core = own;
    else if (own && core && !contractsBeside(core).includes(own)) note(misfit(release, own, core), severity);
    providers.push(
      await componentsOf(repositories, release, { ...wish, namespace: entry?.namespace ?? wish.namespace }),
    );
  };
  for (const choice of choicesIn(withDefaults(wish.providers, entries))) await select(choice).catch(note);
  refuseOnErrors(findings, { badInput });
  return { providers, warnings: findings };
}
