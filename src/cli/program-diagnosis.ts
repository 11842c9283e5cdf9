import type { Command } from 'commander';
import { add, type Dispatch, name, timeout } from './definitions.ts';

const commands = (): Promise<typeof import('./commands/diagnose.ts')> => import('./commands/diagnose.ts');

export function addDiagnosisCommands(program: Command, dispatch: Dispatch): void {
  program.commandsGroup('Find out what is wrong:');
  add(
    program,
    'doctor',
    'Name the root causes of what is broken, with evidence and a fix',
    'slipway doctor',
    'slipway doctor --kubeconfig ~/.kube/config --probe --html report.html',
    'slipway doctor --from support-bundle.tar.gz -o json',
  )
    .addArgument(name())
    .option('--kubeconfig <FILE>', "examine the cluster in this kubeconfig, which need not be one of Slipway's")
    .option('--context <CONTEXT>', 'the context to use from --kubeconfig')
    .option(
      '--probe',
      'with --kubeconfig: also make probe pods and a temporary webhook configuration; without this, it only reads',
    )
    .option('--probe-image <IMAGE>', 'the image of the probe pods')
    .option(
      '--from <FILE>',
      'examine a support bundle of Slipway, troubleshoot.sh or EKS Anywhere: an archive or a folder',
    )
    .option('--html <FILE>', 'also write a self-contained report; it replaces only an earlier report')
    .addOption(timeout())
    .action((cluster, options) => dispatch(async (session) => (await commands()).doctor(session, cluster, options)));

  add(
    program,
    'support-bundle',
    "Save a cluster's objects and logs in one archive, with secrets hidden",
    'slipway support-bundle',
    'slipway support-bundle --kubeconfig ~/.kube/config --out staging.tar.gz',
  )
    .addArgument(name())
    .option('--kubeconfig <FILE>', "collect from the cluster in this kubeconfig, which need not be one of Slipway's")
    .option('--context <CONTEXT>', 'the context to use from --kubeconfig')
    .option(
      '--probe',
      'with --kubeconfig: also make probe pods and a temporary webhook configuration; without this, it only reads',
    )
    .option('--probe-image <IMAGE>', 'the image of the probe pods')
    .option('--out <FILE>', 'the archive to write, which must not exist; by default support-bundle-TIME.tar.gz')
    .addOption(timeout())
    .action((cluster, options) =>
      dispatch(async (session) => (await commands()).supportBundle(session, cluster, options)),
    );
}
