import { SlipwayError } from '../model/error.ts';
import type { Finding } from '../model/finding.ts';
import type { Addon } from '../spec/schema.ts';
import type { Facts } from '../template/kubeone/config.ts';
import { secretMapping, textsIn } from '../template/kubeone/credentials.ts';
import { kubeoneRenderer } from '../template/kubeone/index.ts';
import { ownVariable } from '../util/confined.ts';
import { decodeText, fileError } from '../util/text.ts';
import { type Parsed, parseManifests, type SourceFile } from './manifests.ts';
import { readSecrets, readText, type Surroundings, withSecrets } from './secrets.ts';

export interface Expanded {
  readonly parsed: Parsed[];
  /** Changes when the add-on does. For a file that makes random text, such as a password, only when its data changes. */
  readonly inputs: unknown;
}

const NOT_YAML = {
  message: 'What the template makes here is not valid YAML.',
  fix: 'Check the indentation, and pass values through `quote`.',
};

/** Runs each file as a Go template and reads the result. Findings have the template's lines, and none of its secrets. */
export async function expandTemplates(
  files: readonly SourceFile[],
  template: NonNullable<Addon['template']>,
  facts: Facts,
  where: Surroundings,
): Promise<Expanded> {
  const { credentialsFile: file = '' } = template;
  const credentials = textsIn(secretMapping(file && (await readText(file, where)), file));
  const customCredentials = textsIn(secretMapping(credentials.get('customSecrets') ?? '', file, 'customSecrets'));
  const secretParams = await readSecrets(template.secretParams, where);
  const secretConfig = await readSecrets(template.secretConfig, where);
  const variables = new Map<string, string>();
  const render = kubeoneRenderer({
    ...facts,
    credentials,
    customCredentials,
    params: new Map([...Object.entries(template.params ?? {}), ...secretParams]),
    config: withSecrets(template.config ?? {}, secretConfig),
    variable: (name) => variables.set(name, ownVariable(where.env, name) ?? '').get(name),
  });

  const secrets = (): string[] =>
    [...credentials, ...customCredentials, ...secretParams, ...secretConfig, ...variables]
      .map(([, value]) => value)
      .filter((value) => value.length >= 4)
      .sort((a, b) => b.length - a.length);
  const hide = (text: string): string => secrets().reduce((rest, secret) => rest.replaceAll(secret, '[hidden]'), text);
  const discreet = (finding: Finding): Finding =>
    // The parser quotes pieces of the text, which no search for a whole secret would find.
    finding.code === 'YAML_SYNTAX'
      ? { ...finding, ...NOT_YAML }
      : { ...finding, message: hide(finding.message), fix: hide(finding.fix) };

  const given = [
    facts.name,
    facts.version,
    template.params,
    template.config,
    secretParams,
    secretConfig,
    [...credentials],
  ];
  const inputs: unknown[] = [];
  const parsed = files.map(({ file: name, bytes }): Parsed => {
    try {
      const source = { file: name, text: decodeText(bytes, name) };
      const { text, sourceLine } = render(source);
      const isRandom = render(source).text !== text;
      inputs.push(isRandom ? [given, [...variables]] : text);
      const part = parseManifests({ file: name, bytes: text }, ({ line }) => ({
        file: name,
        line: sourceLine(line ?? 1),
      }));
      return { ...part, findings: [...part.findings, ...unsetValues(text, name, sourceLine)].map(discreet) };
    } catch (error) {
      if (!(error instanceof SlipwayError)) throw error;
      return { objects: [], findings: error.findings.map(discreet) };
    }
  });
  return { parsed, inputs };
}

/** Go writes these words where a key is missing, and KubeOne applies them as they are. */
const unsetValues = (text: string, file: string, sourceLine: (line: number) => number): Finding[] =>
  text
    .split('\n')
    .flatMap((line, index) => (line.includes('<no value>') && !/^\s*#/.test(line) ? index + 1 : []))
    .slice(0, 20)
    .map((line) => {
      const message = 'The template writes "<no value>" here, since a parameter or credential is not set.';
      const location = { file, line: sourceLine(line) };
      return {
        ...fileError('TEMPLATE_NO_VALUE', location, message, 'Set it, or give it a `default`.').finding,
        severity: 'warning',
      };
    });
