import { gatherFacts, type HostFacts } from '../host/facts.ts';
import type { Host } from '../host/host.ts';
import { parseReport, runScript } from '../host/script.ts';
import { readAsset } from '../util/assets.ts';

/** A machine as kubeadm and its administrators left it. It holds keys, so it is never shown. */
export interface Reading {
  readonly facts: HostFacts;
  /** Manifests by component, keys by their path in the PKI folder, and the few others that read.sh names. */
  readonly files: ReadonlyMap<string, string>;
  /** The names of all the files in the folder of static pods. */
  readonly manifests: readonly string[];
  /** The kubelet's drop-ins that set its command. */
  readonly commandDropIns: readonly string[];
  readonly hasCtr: boolean;
  /** Files that give containerd mirrors, a proxy or further runtimes. */
  readonly runtimeSettings: readonly string[];
}

function parseReading(text: string, facts: HostFacts): Reading {
  const all = parseReport(text);
  const files = all('file').map((line): [string, string] => {
    const [name = '', content = ''] = line.split(' ');
    return [name, Buffer.from(content, 'base64').toString()];
  });
  return {
    facts,
    files: new Map(files),
    manifests: all('manifest'),
    commandDropIns: all('commandDropIn'),
    hasCtr: all('ctr').length > 0,
    runtimeSettings: all('runtimeSetting'),
  };
}

/** Changes nothing. */
export async function readMachine(host: Host, signal: AbortSignal): Promise<Reading> {
  const [text, facts] = await Promise.all([
    runScript(host, { purpose: 'show its settings', text: readAsset('adopt/read.sh') }, signal),
    gatherFacts(host, signal),
  ]);
  return parseReading(text, facts);
}
