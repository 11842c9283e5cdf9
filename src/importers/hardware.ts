import { type Hardware, readHardware } from '../spec/hardware/read.ts';
import type { Draft } from './draft.ts';
import type { Field } from './field.ts';
import type { Input } from './importer.ts';

/** The rows of the hardware CSV. Undefined if there is none, which is then asked for at `wanting`, or if it has a fault. */
export function hardwareOf(
  { companions: { hardwareCsv }, ledger }: Pick<Input, 'companions' | 'ledger'>,
  wanting: Field,
): Hardware[] | undefined {
  if (!hardwareCsv) {
    const message = 'A bare-metal cluster needs its hardware CSV, and none is given.';
    const [{ location }, flags] = [wanting, ['--hardware-csv', 'FILE']];
    ledger.need({ code: 'HARDWARE_MISSING', message, fix: 'Add --hardware-csv FILE.', location, flags }, true);
    return undefined;
  }
  const { machines, findings } = readHardware(hardwareCsv.text, hardwareCsv.file);
  for (const { severity, code, message, fix, location = { file: hardwareCsv.file } } of findings) {
    ledger[severity === 'error' ? 'refuse' : 'note']({ code, message, fix, location });
  }
  return findings.some(({ severity }) => severity === 'error') ? undefined : machines;
}

/** The fields of provider `metal` for those rows. Their BMC logins stay in the file. */
export const inventoryOf = (
  { companions }: Pick<Input, 'companions'>,
  machines: readonly Hardware[] | undefined,
): Record<string, Draft> => ({
  machines: machines?.map(({ row: _row, hostname, bmc, ...rest }) => ({
    name: hostname,
    ...rest,
    bmc: bmc && { address: bmc.address },
  })),
  hardwareCsv: machines?.some(({ bmc }) => bmc) ? companions.hardwareCsv?.path : undefined,
});
