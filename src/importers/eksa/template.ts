import type { Field } from '../field.ts';
import { readWorkflow, type Template } from '../tinkerbell-workflow.ts';
import type { Reading } from './platform.ts';

/** The TinkerbellTemplateConfig that a machine config refers to, if any. */
export function readTemplate({ objects }: Reading, ref: Field, disks: readonly string[]): Template {
  const config = ref.get('name').filled ? objects.get(ref, 'TinkerbellTemplateConfig') : undefined;
  ref.settle();
  return readWorkflow(config?.get('spec').settle().at('template.tasks').items() ?? [], disks);
}
