import { posix } from 'node:path';
import { stringify } from 'yaml';
import type { InstalledProvider } from '../../capi/inventory.ts';
import { byInstallOrder, checkNamespace, labelOf } from '../../capi/providers.ts';
import { choicesIn } from '../../capi/selection.ts';
import type { Session } from '../../cli/session.ts';
import { indent, printable, table } from '../../cli/text.ts';
import { ownVersion } from '../../cli/version.ts';
import { usageError } from '../../model/error.ts';
import { durationOf, formatDuration } from '../../util/duration.ts';
import { quoted } from '../../util/text.ts';
import { plural } from '../../util/words.ts';
import { configured, kubeconfigIn } from './common.ts';
import { type Common, providersIn } from './flags.ts';

const PROVIDER_TIMEOUT_MS = 300_000;

interface InitOptions extends Common {
  readonly targetNamespace?: string;
  readonly waitProviderTimeout?: string;
  readonly validate?: boolean;
}

interface DeleteOptions extends Common {
  readonly all?: boolean;
  readonly includeCrd?: boolean;
  readonly includeNamespace?: boolean;
}

const rowOf = (provider: InstalledProvider): string[] => [labelOf(provider), provider.version, provider.namespace];

function providerTimeout({ waitProviderTimeout: seconds, timeout }: InitOptions): number {
  if (seconds === undefined || seconds === '0') return timeout ?? PROVIDER_TIMEOUT_MS;
  const ms = /^\d+$/.test(seconds) ? durationOf(`${seconds}s`) : undefined;
  if (ms === undefined)
    throw usageError(`--wait-provider-timeout cannot be ${quoted(seconds)}.`, 'Give a number of seconds.');
  return ms;
}

export async function init(session: Session, options: InitOptions): Promise<void> {
  const request = {
    providers: providersIn(options),
    kubeconfig: kubeconfigIn(options),
    namespace: options.targetNamespace ? checkNamespace(options.targetNamespace) : undefined,
    validate: options.validate,
    providerTimeoutMs: providerTimeout(options),
  };
  // A mistyped flag is reported before any cluster is asked.
  choicesIn(request.providers);
  const { initProviders } = await import('../../operations/clusterctl/init.ts');
  const result = await configured(session, 'installing', options, (context, config) =>
    initProviders(context, { ...request, config }),
  );
  const answered = new Set(
    result.checks.filter(({ status }) => status === 'passed').map(({ name }) => posix.dirname(name)),
  );
  session.result(result, (style) =>
    [
      `${style.green('The management cluster is ready')} (${plural(answered.size, 'webhook')} answered, ${formatDuration(result.durationMs)}).`,
      indent(
        table(
          result.providers.map((provider) => [...rowOf(provider), provider.installed ? 'installed' : 'already there']),
        ),
      ),
      `\nTo make a workload cluster:\n  ${session.hint('clusterctl', 'generate', 'cluster', 'NAME', '--kubernetes-version', 'VERSION')} | kubectl apply -f -`,
    ].join('\n'),
  );
}

export async function listImages(session: Session, options: InitOptions): Promise<void> {
  const { initImages } = await import('../../operations/clusterctl/init.ts');
  const wish = { providers: providersIn(options), namespace: 'default' };
  const images = await configured(session, 'fetching', options, (context, config) => initImages(context, config, wish));
  session.result({ images }, () => printable(images.join('\n')));
}

export async function remove(session: Session, options: DeleteOptions): Promise<void> {
  const named = providersIn(options);
  if (Object.values(named).some((names) => names.length > 0) === Boolean(options.all)) {
    throw usageError('Either name providers or give --all.', 'For example: --infrastructure vsphere.');
  }
  const { deleteProviders } = await import('../../operations/clusterctl/delete.ts');
  const { includeCrd, includeNamespace, timeout } = options;
  const result = await session.operate({ doing: 'deleting', timeout }, (context) =>
    deleteProviders(context, {
      kubeconfig: kubeconfigIn(options),
      providers: options.all ? 'all' : named,
      includeCrd,
      includeNamespace,
    }),
  );
  session.result(result, () =>
    result.deleted.length > 0 ? `Deleted:\n${indent(table(result.deleted.map(rowOf)))}` : 'No provider is installed.',
  );
}

export async function repositories(session: Session, options: Common & { readonly output?: string }): Promise<void> {
  const { providers } = await configured(session, 'reading', options, async (_, config) => config);
  const items = providers.toSorted((a, b) => byInstallOrder(a, b) || a.name.localeCompare(b.name));
  const rows = items.map(({ name, type, url }) => [
    name,
    type,
    url.slice(0, url.lastIndexOf('/') + 1),
    posix.basename(url),
  ]);
  session.result({ items }, () =>
    options.output === 'yaml'
      ? stringify(rows.map(([Name, ProviderType, URL, File]) => ({ File, Name, ProviderType, URL })))
      : table([['NAME', 'TYPE', 'URL', 'FILE'], ...rows]),
  );
}

export async function version(session: Session): Promise<void> {
  session.result({ version: ownVersion() }, () => `slipway ${ownVersion()}`);
}
