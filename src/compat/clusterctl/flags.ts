import { type Command, Option } from 'commander';
import { PROVIDER_TYPES, type ProviderType } from '../../capi/providers.ts';
import type { ProviderFlags } from '../../capi/selection.ts';

/** What every command may be given, beside its own flags. */
export interface Common {
  readonly config?: string;
  readonly kubeconfig?: string;
  readonly kubeconfigContext?: string;
  readonly timeout?: number;
}

const SHORT: Partial<Record<ProviderType, string>> = {
  BootstrapProvider: '-b, ',
  ControlPlaneProvider: '-c, ',
  InfrastructureProvider: '-i, ',
};

const providerOptions = (): [ProviderType, Option][] =>
  (Object.entries(PROVIDER_TYPES) as [ProviderType, string][]).map(([type, word]) => [
    type,
    new Option(
      `${SHORT[type] ?? ''}--${word} <NAME[:VERSION]>`,
      `the ${word} provider${type === 'CoreProvider' ? '' : 's, with commas between them'}`,
    ).argParser((value: string, earlier: string[] = []) => [
      ...earlier,
      ...value.split(',').map((each) => each.trim()),
    ]),
  ]);

export function withProviders(command: Command): Command {
  for (const [, option] of providerOptions()) command.addOption(option);
  return command;
}

export const providersIn = (options: object): ProviderFlags =>
  Object.fromEntries(
    providerOptions().map(([type, option]) => [type, Reflect.get(options, option.attributeName()) ?? []]),
  );

export const withKubeconfig = (command: Command): Command =>
  command
    .option('--kubeconfig <FILE>', 'that of the management cluster; otherwise KUBECONFIG, then ~/.kube/config')
    .option('--kubeconfig-context <CONTEXT>', 'the context to use in it');

/** Go's flag parser also takes `--flag=true` and `--flag=false`, and scripts rely on that. */
export function withSwitches(command: Command, switches: Readonly<Record<string, string>>): Command {
  for (const [flags, description] of Object.entries(switches)) {
    const option = new Option(flags, description);
    command.addOption(option);
    for (const value of [true, false]) {
      const spelled = new Option(`${option.long}=${value}`).hideHelp();
      command
        .addOption(spelled)
        .on(`option:${spelled.name()}`, () => command.setOptionValue(option.attributeName(), value));
    }
  }
  return command;
}

/** Go's parser also takes `-n=value`, of which this one keeps the "=". No value begins with one. */
function bare(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(bare);
  return typeof value === 'string' ? value.replace(/^=/, '') : value;
}

export const optionsOf = (command: Command): object =>
  Object.fromEntries(Object.entries(command.optsWithGlobals()).map(([name, value]) => [name, bare(value)]));
