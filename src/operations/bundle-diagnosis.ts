import { readBundle } from '../diagnosis/bundle/read.ts';
import { damaged } from '../diagnosis/bundle/refusals.ts';
import { unchosenNote } from '../diagnosis/collect/choice.ts';
import { configValues } from '../diagnosis/redact/values.ts';
import { diagnose } from '../diagnosis/rules/index.ts';
import type { Diagnosis } from '../model/cause.ts';
import type { Context } from './context.ts';
import { redact } from './redaction.ts';

/** Diagnoses from a support bundle, and reaches nothing else. Another tool's may still hold secrets to hide. */
export async function diagnoseBundle({ signal, emit }: Context, file: string): Promise<Diagnosis> {
  const snapshot = await readBundle(file, signal);
  const isForeign = snapshot.origin === 'bundle';
  const lacking = (snapshot.gaps ?? []).flatMap(({ what, minor }) => (minor && what.replace(/^api\//, '')) || []);
  if (isForeign && lacking.length > 0) {
    emit({ type: 'note', message: `The bundle has no ${lacking.join(', ')}.` });
  }
  const message = unchosenNote(snapshot);
  if (message) emit({ type: 'note', message });
  try {
    const original = diagnose(snapshot);
    if (!isForeign || original.healthy) return original;
    const values = (snapshot.api?.configMaps ?? []).flatMap(({ data }) => configValues(data));
    return redact(snapshot, { values, unread: [] }, original).diagnosis;
  } catch (error) {
    // Redaction relies on the API server's validation, which an edited file has not been through.
    if (!(error instanceof TypeError || error instanceof RangeError)) throw error;
    throw damaged(file, `an object in it does not have the shape that Kubernetes gives it (${error.message})`);
  }
}
