import type { Draft } from '../../draft.ts';
import type { Field } from '../../field.ts';
import type { Provider } from './provider.ts';

/** The newer Dev kinds keep the same fields one level down. */
const inner = (spec: Field): Field => (spec.get('backend').present ? spec.at('backend.docker') : spec);

function mountOf(mount: Field): Draft {
  if (!mount.get('hostPath').peek()?.endsWith('/docker.sock'))
    return mount.as({
      hostPath: mount.get('hostPath'),
      path: mount.get('containerPath'),
      readOnly: mount.get('readOnly'),
    });
  mount.lose(
    'minor',
    'only a cluster that runs Cluster API itself needs the socket, which makes a node root on this computer',
    'If you need it, add it to machine.mounts of a native spec.',
  );
  return undefined;
}

export const docker: Provider = {
  hasCloud: false,
  read({ layout }) {
    inner(layout.infrastructure).get('failureDomains').lose('minor', 'containers have no zones', 'Remove them.');
    return {
      provider: { local: {} },
      endpointType: 'none',
      machinesOf({ machine }) {
        const spec = inner(machine);
        spec.get('customImage').lose('minor', "Slipway builds the nodes' image itself", 'Remove it.');
        return { machine: { mounts: spec.get('extraMounts').items().map(mountOf) } };
      },
    };
  },
};
