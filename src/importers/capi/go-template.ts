import { SlipwayError } from '../../model/error.ts';
import { renderTemplate } from '../../template/go/index.ts';
import { sprig } from '../../template/go/sprig/index.ts';
import { fromPlain } from '../../template/go/values.ts';
import { parseYaml, type YamlNode } from '../../util/yaml.ts';
import { IMPORT_LIMITS } from '../detect.ts';
import type { Field } from '../field.ts';

const NULL: YamlNode = { kind: 'scalar', offset: 0, value: null, text: '' };

/** Runs a field as a Go template that yields YAML. If that fails, the field is named as lost. */
export function renderYaml(field: Field, data: object): YamlNode | undefined {
  const { file } = field.location;
  try {
    // Cluster API's templates cannot see the environment.
    const { text } = renderTemplate(
      { file, text: field.text() ?? '' },
      fromPlain(data, 'float'),
      sprig(() => ''),
    );
    return parseYaml(text, file, IMPORT_LIMITS)[0]?.root ?? NULL;
  } catch (error) {
    if (!(error instanceof SlipwayError)) throw error;
    // A parser's message may quote the output, which may hold a secret.
    const why = error.finding.code.startsWith('YAML')
      ? 'it does not yield valid YAML'
      : error.message.replace(/\.$/, '');
    field.lose('shape', `the template fails (${why})`, 'Correct the template, or write its result in its place.');
    return undefined;
  }
}
