import { realpath, stat, writeFile } from 'node:fs/promises';
import type { SourceFile } from '../../addons/manifests.ts';
import { componentsOf } from '../../capi/components.ts';
import { fillObjects, toYaml } from '../../capi/manifest.ts';
import { checkNamespace } from '../../capi/providers.ts';
import { resolveRelease } from '../../capi/releases.ts';
import { Repositories } from '../../capi/repository.ts';
import { imagesIn } from '../../capi/rewrite.ts';
import { choicesIn } from '../../capi/selection.ts';
import { ClusterTemplate } from '../../capi/template.ts';
import { givenAs } from '../../cli/commands/spec-file.ts';
import type { Session } from '../../cli/session.ts';
import { indent, table } from '../../cli/text.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { codeOf, messageOf, refuseOnErrors, usageError } from '../../model/error.ts';
import { type Variable, variablesOf } from '../../template/substitute.ts';
import { writeAtomically } from '../../util/files.ts';
import { decodeText, fileError } from '../../util/text.ts';
import { configured, kubeconfigIn, printExactly } from './common.ts';
import { type Common, providersIn } from './flags.ts';

interface Output extends Common {
  readonly targetNamespace?: string;
  readonly writeTo?: string;
  readonly listVariables?: boolean;
}

type ClusterFlag =
  'infrastructure' | 'flavor' | 'kubernetesVersion' | 'controlPlaneMachineCount' | 'workerMachineCount';
type ClusterOptions = Output &
  Readonly<Partial<Record<ClusterFlag | `from${'' | `ConfigMap${'' | 'Namespace' | 'Key'}`}`, string>>>;

async function save(file: string, text: string): Promise<void> {
  try {
    // A pipe or a device is written to, and a link is followed: neither is to be replaced.
    const found = await stat(file).catch(() => undefined);
    if (found && !found.isFile()) await writeFile(file, text);
    else await writeAtomically(found ? await realpath(file) : file, text);
  } catch (error) {
    const reason = codeOf(error) ?? messageOf(error);
    throw fileError(
      'FILE_UNWRITABLE',
      { file },
      `${file} cannot be written (${reason}).`,
      'Check that its folder exists and that you may write there.',
    );
  }
}

async function deliver(session: Session, items: readonly KubeObject[], writeTo: string = '-'): Promise<void> {
  const file = writeTo.trim() || '-';
  if (file === '-') return printExactly(session, { apiVersion: 'v1', kind: 'List', items }, toYaml(items));
  await save(file, toYaml(items));
  printExactly(session, { file }, '');
}

const listed = (title: string, rows: readonly string[][]): string[] =>
  rows.length > 0 ? [`${title}:\n${indent(table(rows.map(([name, ...rest]) => [`- ${name}`, ...rest])))}`] : [];

function printVariables(session: Session, variables: readonly Variable[]): void {
  const required = variables.filter(({ fallback }) => fallback === undefined).map(({ name }) => name);
  const optional = variables.flatMap(({ name, fallback }) =>
    fallback === undefined ? [] : [{ name, default: fallback }],
  );
  const sections = [
    ...listed(
      'Required Variables',
      required.map((name) => [name]),
    ),
    ...listed(
      'Optional Variables',
      optional.map((each) => [each.name, `(defaults to ${each.default})`]),
    ),
  ];
  session.result({ required, optional }, () => sections.join('\n\n'));
}

export async function cluster(session: Session, options: ClusterOptions, name: string): Promise<void> {
  const { infrastructure, flavor, kubernetesVersion } = options;
  const configMap = {
    name: options.fromConfigMap,
    namespace: options.fromConfigMapNamespace,
    key: options.fromConfigMapKey,
  };
  const request = {
    name,
    infrastructure,
    flavor,
    kubernetesVersion,
    kubeconfig: kubeconfigIn(options),
    namespace: options.targetNamespace,
    controlPlaneCount: options.controlPlaneMachineCount,
    workerCount: options.workerMachineCount,
    from: options.from && (await givenAs(session, options.from)),
    configMap: Object.values(configMap).some(Boolean) ? configMap : undefined,
  };
  const using = <T>(work: (template: ClusterTemplate) => Promise<T>): Promise<T> =>
    configured(session, 'fetching', options, (context, config) =>
      work(new ClusterTemplate({ ...request, config }, context)),
    );
  if (options.listVariables) printVariables(session, await using((template) => template.variables()));
  else await deliver(session, await using((template) => template.objects()), options.writeTo);
}

export async function yaml(session: Session, options: Output & { readonly from: string }): Promise<void> {
  const given = await givenAs(session, options.from);
  const [source, lookup] = await configured(session, 'fetching', options, async (context, config) => {
    const read: SourceFile = typeof given === 'string' ? await new Repositories(config, context).read(given) : given;
    return [read, config.variable] as const;
  });
  if (options.listVariables) {
    const variables = variablesOf(decodeText(source.bytes, source.file), source.file).map(({ name }) => name);
    return session.result({ variables }, () =>
      listed(
        'Variables',
        variables.map((name) => [name]),
      ).join(),
    );
  }
  const { objects, findings } = fillObjects(source, lookup);
  refuseOnErrors(findings, { badInput: true });
  await deliver(session, objects);
}

export async function provider(
  session: Session,
  options: Output & { readonly raw?: boolean; readonly describe?: boolean },
): Promise<void> {
  const [choice, second] = choicesIn(providersIn(options));
  if (!choice || second)
    throw usageError('Name exactly one provider.', 'For example: --infrastructure vsphere:v1.14.0.');
  const namespace = options.targetNamespace ? checkNamespace(options.targetNamespace) : undefined;
  const components = await configured(session, 'fetching', options, async (context, config) => {
    const repositories = new Repositories(config, context);
    return componentsOf(repositories, await resolveRelease(repositories, choice), {
      namespace,
      raw: options.raw || options.describe,
    });
  });
  if (!options.describe) return deliver(session, components.objects, options.writeTo);
  const { name, type, url, version, variables } = components;
  const images = imagesIn(components.objects);
  const facts = { Name: name, Type: type, URL: url, Version: version, TargetNamespace: components.namespace };
  session.result({ name, type, url, version, namespace: components.namespace, variables, images }, () =>
    [
      table(Object.entries(facts).map(([key, value]) => [`${key}:`, value])),
      ...listed(
        'Variables',
        variables.map((each) => [each]),
      ),
      ...listed(
        'Images',
        images.map((each) => [each]),
      ),
    ].join('\n'),
  );
}
