// Writes the JSON Schema and the reference page from the zod schema: npx tsx scripts/generate-spec.ts
import { writeFile } from 'node:fs/promises';
import { pathToFileURL } from 'node:url';
import * as z from 'zod';
import { RESERVED_GROUP_NAMES } from '../src/spec/groups.ts';
import { SPEC_LIMITS } from '../src/spec/load.ts';
import { clusterSchema } from '../src/spec/schema.ts';
import { secretRef } from '../src/spec/schema/fields.ts';
import { hostEntry, sshSettings } from '../src/spec/schema/login.ts';
import { machine, type MachineField } from '../src/spec/schema/machine.ts';
import { group, MAX_GROUP_SIZE, workerGroup } from '../src/spec/schema/machines.ts';
import { csi } from '../src/spec/schema/providers/common.ts';
import { MACHINE_FIELDS, provider, PROVIDERS } from '../src/spec/schema/providers/index.ts';
import { sshLogin } from '../src/spec/schema/providers/ssh.ts';
import { fieldsOf, schemaAt, unwrap } from '../src/spec/shape.ts';
import { describeSize } from '../src/util/text.ts';

type Schema = z.core.$ZodType;

function jsonSchema(): string {
  const lenient = new Map<unknown, string>([
    [schemaAt(clusterSchema, ['spec', 'kubernetes', 'version']), 'number'],
    [schemaAt(group, ['files', 0, 'mode']), 'integer'],
  ]);
  const schema = z.toJSONSchema(clusterSchema, {
    io: 'input',
    target: 'draft-7',
    // What the loader takes besides the plain form, so that editors do not mark it.
    override: ({ zodSchema, jsonSchema: json }) => {
      const also = lenient.get(zodSchema);
      if (also) Object.assign(json, { type: ['string', also] });
      if (zodSchema === unwrap(hostEntry)) Object.assign(json, { type: ['object', 'string'] });
      if (zodSchema === secretRef) Object.assign(json, { minProperties: 1, maxProperties: 2 });
      if (json.properties?.local && json.properties.ssh) {
        Object.assign(json, { minProperties: 1, maxProperties: 1 });
        for (const choice of Object.values(json.properties)) Object.assign(choice, { type: ['object', 'null'] });
      }
    },
  });
  return `${JSON.stringify({ $schema: schema.$schema, title: 'Slipway cluster', ...schema }, null, 2)}\n`;
}

const jumpHost = schemaAt(sshSettings, ['jump', 0])!;
const LINKS = new Map<Schema, string>([
  [group, '[group](#group)'],
  [workerGroup, '[group](#group)'],
  [unwrap(hostEntry), '[host](#host)'],
  [jumpHost, '[jump host](#jump-host)'],
  [machine, '[machine](#machine)'],
  [sshLogin, '[SSH settings](#specproviderssh)'],
  [csi, '[CSI](#csi)'],
  [secretRef, '[secret](#secret)'],
]);

function typeOf(schema: Schema): string {
  const inner = unwrap(schema);
  const link = LINKS.get(inner);
  if (link) return link;
  if (inner instanceof z.ZodArray) return `list of ${typeOf(inner.element)}`;
  if (inner instanceof z.ZodRecord) return `map of ${typeOf(inner.valueType)}`;
  if (inner instanceof z.ZodEnum) return inner.options.map((option) => `\`${option}\``).join(', ');
  if (inner instanceof z.ZodLiteral && inner.values.size > 1)
    return [...inner.values].map((value) => `\`${value}\``).join(', ');
  if (inner instanceof z.ZodNumber) return 'integer';
  if (inner instanceof z.ZodBoolean) return 'boolean';
  if (inner instanceof z.ZodObject) return 'mapping';
  return inner instanceof z.ZodUnknown ? 'anything' : 'text';
}

function defaultOf(schema: Schema): string {
  const result = z.safeParse(schema, undefined);
  if (!result.success) return 'required';
  const value = Array.isArray(result.data) ? result.data.join(', ') : result.data;
  return value === undefined || value === '' || typeof value === 'object' ? '' : `\`${value}\``;
}

const row = (name: string, field: Schema): string =>
  `| \`${name}\` | ${typeOf(field)} | ${defaultOf(field)} | ${(field as z.ZodType).description} |`;

function rows(schema: Schema, prefix = ''): string[] {
  const inner = unwrap(schema);
  if (prefix && LINKS.has(inner)) return [];
  if (inner instanceof z.ZodArray) return rows(inner.element, `${prefix}[]`);
  return Object.entries(fieldsOf(inner)).flatMap(([key, field]) => {
    const name = prefix ? `${prefix}.${key}` : key;
    return [row(name, field), ...rows(field, name)];
  });
}

const table = (lines: string[]): string =>
  ['| Field | Type | Default | Meaning |', '| --- | --- | --- | --- |', ...lines].join('\n');

const section = (name: string, field: Schema): string => `## spec.${name}\n\n${table(rows(field))}`;

function reference(): string {
  const spec = Object.entries(fieldsOf(clusterSchema.shape.spec));
  const top = [...rows(clusterSchema.omit({ spec: true })), ...spec.map(([key, field]) => row(`spec.${key}`, field))];
  const sections = spec
    .filter(([key, field]) => rows(field, key).length > 0)
    .flatMap(([key, field]) =>
      key === 'provider'
        ? PROVIDERS.map((name) => section(`provider.${name}`, provider.shape[name]))
        : section(key, field),
    );
  const takers = (field: MachineField): string =>
    PROVIDERS.filter((name) => MACHINE_FIELDS[name].includes(field)).join(', ');
  const machineRows = (Object.keys(machine.shape) as MachineField[]).flatMap((key) => [
    row(key, machine.shape[key]).replace(/ \|$/, ` For ${takers(key)}. |`),
    ...rows(machine.shape[key], key),
  ]);
  return `<!-- Written by scripts/generate-spec.ts. Change that or src/spec/schema, then run it. -->

# The cluster spec

A spec is one YAML or JSON document that describes one cluster. Everything but the name has a default, so this is a
whole spec, for one local machine:

\`\`\`yaml
metadata:
  name: dev
\`\`\`

\`slipway init\` writes a commented file, and [examples/](../examples) has more. \`slipway validate -f FILE\` reports every
problem at once, with its line and a fix. Editors can use [the JSON Schema](../schema/cluster.schema.json), which covers
the fields but not the [checks](#checks).

## Top level

${table(top)}

${sections.join('\n\n')}

## Group

\`controlPlane\`, \`etcd\` and each item of \`workers\` have this shape, but only workers have a \`name\`. Machines are named
\`<cluster>-<group>-<n>\`, which must fit in 63 characters. A worker group may have \`count: 0\`, and may not be named
${RESERVED_GROUP_NAMES.map((name) => `\`${name}\``).join(', ')}.

${table(rows(workerGroup))}

## Machine

A field of another provider than the cluster's is an error, and so is any field in a group that has \`hosts\`.

${table(machineRows)}

## CSI

${table(rows(csi))}

## Host

A plain string stands for \`{address: ...}\`. The login fields override those of \`spec.provider.ssh\`, or of the \`ssh\` field of another provider.

${table(rows(hostEntry))}

## Jump host

${table(rows(jumpHost))}

## Secret

A spec names its credentials and never holds them. Give \`env\` or \`file\`, as in \`password: {env: PROXY_PASSWORD}\`.
A URL with credentials in it is refused.

${table(rows(secretRef))}

## Checks

These need no network. All are errors, except that \`validate\` only warns of an unsupported Kubernetes version.

| Subject | Rule |
| --- | --- |
| Ranges | Pods, Services and the local subnet do not overlap, and each is written with its first address. No host or endpoint lies in a pod or Service range. |
| Pod range | Has a /24 (IPv4) or /64 (IPv6) for each node, and at most 65536 of them. |
| Service range | From /12 to /28 (IPv4), or /108 to /124 (IPv6). |
| Dual stack | Pods and Services have the same families in the same order. |
| etcd | Has an odd number of members, on the control planes or on its own machines. |
| Names | Groups, hosts, addresses and add-ons are unique. \`count\` agrees with \`hosts\`. |
| Provider \`ssh\` | Every group lists its hosts. Several control planes have an endpoint. A floating address is no host's own. |
| Provider \`local\` | No endpoint and no hosts. Published ports do not clash. |
| Add-ons | \`dependsOn\` names enabled add-ons and has no cycle. |
| \`extraArgs\` | No flag that Slipway manages, such as \`advertise-address\`, \`etcd-servers\`, \`initial-cluster\` or \`node-ip\`. |

## How the file is read

- The syntax is YAML 1.1, as in Kubernetes, with anchors and merge keys. Duplicate keys and unknown fields are errors.
- A text field keeps what you typed: \`no\`, \`1.30\` and \`0644\` need no quotes. Helm \`values\` are the exception, and have
  YAML's own types. Numbers are decimal.
- A field with nothing after it counts as left out, except that the name of a provider, as in \`local:\`, chooses it.
- The encoding is UTF-8 or UTF-16, with or without a byte order mark, with any line endings.

## Limits

| What | Limit |
| --- | --- |
| File size | ${describeSize(SPEC_LIMITS.maxBytes)} |
| Nesting | ${SPEC_LIMITS.maxDepth} levels |
| Repeated by aliases | ${SPEC_LIMITS.maxAliasedValues} values, and ${describeSize(SPEC_LIMITS.maxBytes)} of text |
| \`count\` of a group | ${MAX_GROUP_SIZE} |
`;
}

/** The content of each generated file, by its path in the repository. */
export const generatedFiles = (): Record<string, string> => ({
  'schema/cluster.schema.json': jsonSchema(),
  'docs/spec.md': reference(),
});

if (import.meta.url === pathToFileURL(process.argv[1] ?? '').href) {
  for (const [path, content] of Object.entries(generatedFiles())) {
    await writeFile(new URL(`../${path}`, import.meta.url), content);
  }
}
