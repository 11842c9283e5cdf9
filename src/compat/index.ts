import type { DefineTool } from '../cli/definitions.ts';

export interface Tool {
  readonly summary: string;
  readonly example: string;
  load(): Promise<DefineTool>;
}

/** The other tools' command lines, by the word after `slipway`. */
export const TOOLS: Readonly<Record<string, Tool>> = {
  eksa: {
    summary: 'The commands of `eksctl anywhere`',
    example: 'slipway eksa create cluster -f cluster.yaml',
    load: async () => (await import('./eksa/program.ts')).defineEksa,
  },
  clusterctl: {
    summary: "The commands of Cluster API's `clusterctl`",
    example: 'slipway clusterctl init --infrastructure vsphere',
    load: async () => (await import('./clusterctl/program.ts')).defineClusterctl,
  },
  kubeone: {
    summary: 'The commands of `kubeone`',
    example: 'slipway kubeone apply -m kubeone.yaml -t tf.json',
    load: async () => (await import('./kubeone/program.ts')).defineKubeone,
  },
  cse: {
    summary: "The cluster commands of VMware's `vcd cse`",
    example: 'slipway cse cluster apply cluster.yaml',
    load: async () => (await import('./cse/program.ts')).defineCse,
  },
};
